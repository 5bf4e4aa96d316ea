#pragma once
#include <stdint.h>
typedef uint32_t VdpDevice;
typedef uint32_t VdpOutputSurface;
typedef uint32_t VdpVideoSurface;
/* Only ever passed on by pointer, so its signature is the VDPAU binding's business. */
typedef void VdpGetProcAddress;
