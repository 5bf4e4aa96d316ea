// <stdarg.h> and <cstdarg>. NVRTC itself has va_list and its macros.
namespace std { using ::va_list; }
