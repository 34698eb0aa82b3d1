// A load for Mono, with a frame of each kind that its JIT makes.
using System;
using System.Runtime.CompilerServices;

namespace Sample
{
    public class Outer<T>
    {
        public class Inner
        {
            [MethodImpl(MethodImplOptions.NoInlining)] public static int Work(int x) => OnMono.Guarded(x) + 1;
        }
    }

    public static class OnMono
    {
        [MethodImpl(MethodImplOptions.NoInlining)] static int Spin(int x)
        {
            for (int i = 0; i < 100000; i++) x = x * 31 + i;
            return x;
        }

        [MethodImpl(MethodImplOptions.NoInlining)] public static int Guarded(int x)
        {
            try { return Spin(x) + 1; } catch (ArgumentException) { return 0; }
        }

        static void Main()
        {
            Outer<long>.Inner.Work(0);
            // Mono writes its map 4 KB at a time. Compiling more code pushes the entries above out.
            Console.Error.Write(string.Format("{0:F}{1:N2}", DateTime.UtcNow, 1.5m).Substring(0, 0));
            Console.WriteLine("ready");
            for (int x = 0;;) x = Outer<long>.Inner.Work(x);
        }
    }
}
