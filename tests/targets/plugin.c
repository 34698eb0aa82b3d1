/* A library for greedy.c. Only the full symbol table names its inner function. */
int plugin(int (*next)(void));

__attribute__((noinline)) static int inside_plugin(int (*next)(void))
{
    return next() + 1;
}

int plugin(int (*next)(void))
{
    return inside_plugin(next) + 1;
}
