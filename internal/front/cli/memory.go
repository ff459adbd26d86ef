package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// usualMemory is how far the heap may grow before Go's garbage collector starts to work hard.
const usualMemory = 200 << 20

// tuneCollector makes Go's garbage collector run rarely in small commands, most of which end before a collection would
// pay off. Large commands spend more time on collecting, to save memory.
func tuneCollector() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(usualMemory)
	afterNextCollection()
}

// afterNextCollection sets the memory limit, after each collection, to a quarter above the memory in use. With a fixed
// limit, the collector would run without pause once the work outgrew the limit.
func afterNextCollection() {
	garbage := new([64]byte)
	runtime.AddCleanup(garbage, func(struct{}) {
		inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(inUse)
		debug.SetMemoryLimit(max(usualMemory, int64(inUse[0].Value.Uint64())*5/4))
		afterNextCollection()
	}, struct{}{})
}
