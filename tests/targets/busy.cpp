// A process that is not .NET. It prints "ready" and spins. With arguments, it runs them in its own place once it has
// read a line.
#include <cstdio>
#include <poll.h>
#include <unistd.h>

namespace engine
{
template <typename Number> struct Wheel {
    __attribute__((noinline)) static Number turn(Number rounds)
    {
        volatile Number sum = 0;
        for (Number i = 0; i < rounds; i++)
            sum = sum ^ i;
        return sum;
    }
};
} // namespace engine

int main(int argc, char **argv)
{
    std::puts("ready");
    std::fflush(stdout);
    for (pollfd input = {STDIN_FILENO, POLLIN, 0}; argc < 2 || poll(&input, 1, 0) == 0;)
        engine::Wheel<long>::turn(1000000 + argc);
    return execv(argv[1], argv + 1);
}
