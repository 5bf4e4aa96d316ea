/* What Rust code for the MSVC target takes from Microsoft's static C runtime, which only Visual
   Studio has. Everything else comes from ucrtbase.dll, through MinGW's import library. */

#include <windows.h>

#define IN_SECTION(name) __attribute__((section(name), used))

/* The compiler refers to this in code that uses floating point. */
int _fltused;

/* A panic's type descriptor points at type_info's virtual table, and nothing calls through it. */
void *const type_info_table __asm__("\"??_7type_info@@6B@\"") = NULL;

/* The linker sorts sections by what follows the `$`. So these enclose the thread-local variables,
   and the callbacks that run their destructors. */
static char tls_start IN_SECTION(".tls");
static char tls_end IN_SECTION(".tls$ZZZ");
static const PIMAGE_TLS_CALLBACK callbacks_start IN_SECTION(".CRT$XLA");
static const PIMAGE_TLS_CALLBACK callbacks_end IN_SECTION(".CRT$XLZ");

ULONG _tls_index;
const IMAGE_TLS_DIRECTORY _tls_used = {
    .StartAddressOfRawData = (ULONG_PTR)&tls_start,
    .EndAddressOfRawData = (ULONG_PTR)&tls_end,
    .AddressOfIndex = (ULONG_PTR)&_tls_index,
    .AddressOfCallBacks = (ULONG_PTR)&callbacks_start + sizeof callbacks_start,
};

BOOL _DllMainCRTStartup(HINSTANCE library, DWORD reason, void *reserved) { return TRUE; }
