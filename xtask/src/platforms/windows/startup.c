/* A program's entry point. It is apart from runtime.c because a DLL has no `main`. */

#include <stdlib.h>

int main(int count, char **arguments);

/* Rust reads its arguments from GetCommandLineW, and not from these. */
void mainCRTStartup(void) { exit(main(0, NULL)); }
