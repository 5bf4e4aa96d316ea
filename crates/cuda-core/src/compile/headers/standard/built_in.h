// Stands for each header whose contents NVRTC or C++ itself has, such as <assert.h> and <new>.
