/* The folder stands in for the system's headers, so that any host can parse for any target. */
#pragma once
#include <stddef.h>
