// Writes a CPU profile and a heap profile with Go's own profiler. Usage: other_tool CPU-FILE HEAP-FILE
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

var kept [][]byte

func inlined(x int) int {
	for i := 0; i < 1000000; i++ {
		x = x*31 + i
	}
	return x
}

func main() {
	cpu, _ := os.Create(os.Args[1])
	heap, _ := os.Create(os.Args[2])
	pprof.StartCPUProfile(cpu)
	for start := time.Now(); time.Since(start) < time.Second/2; {
		kept = append(kept, make([]byte, 100000+inlined(len(kept))&1))
	}
	pprof.StopCPUProfile()
	runtime.GC()
	pprof.WriteHeapProfile(heap)
}
