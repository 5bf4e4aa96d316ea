# The CUDA toolkits that the bindings are generated from. See RELEASE.md before you move one.
cuda:
  build:
    version: "13.5.1"
  prev_build:
    version: "12.9.2"
# Versioned apart from the toolkit. One release of each serves both majors.
nccl:
  version: "2.32.7"
cudnn:
  version: "9.29.0"
