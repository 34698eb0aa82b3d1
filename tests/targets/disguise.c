/* Linked into a native program, this makes the daemon take it for a .NET process: a runtime is a file with this export
 * and some megabytes of code. */
long g_dacTable;
__asm__(".pushsection .text; .fill 3000000; .popsection");
