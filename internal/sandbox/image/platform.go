package image

import (
	"cmp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/ws/ws/internal/net/registry"
	"golang.org/x/sys/cpu"
)

// An index may list one architecture in several variants, such as amd64, amd64/v3 and amd64/v4, each of which needs
// more of the CPU than the last. ws takes the earliest, since the image may go on to run on a cluster's unknown CPUs.

// nameAnnotation holds the tag of an entry in a layout's index.
const nameAnnotation = "org.opencontainers.image.ref.name"

// candidates returns the entries of an index that are for this machine's architecture, in their order. Of the entries
// that have the same tag or none, it keeps those of the earliest variant.
func candidates(entries []v1.Descriptor) []v1.Descriptor {
	entries = slices.DeleteFunc(slices.Clone(entries), func(entry v1.Descriptor) bool {
		return entry.Platform != nil && !entry.Platform.Satisfies(registry.Platform())
	})
	earliest := map[string]float64{}
	for _, entry := range entries {
		tag := entry.Annotations[nameAnnotation]
		if level, isKnown := earliest[tag]; !isKnown || levelOf(entry.Platform) < level {
			earliest[tag] = levelOf(entry.Platform)
		}
	}
	return slices.DeleteFunc(entries, func(entry v1.Descriptor) bool {
		return levelOf(entry.Platform) > earliest[entry.Annotations[nameAnnotation]]
	})
}

// levelOf returns the number in a platform's variant, such as 3 for v3 or 8.2 for v8.2. It is 0 if there is none.
func levelOf(platform *v1.Platform) float64 {
	level, _ := strconv.ParseFloat(strings.TrimPrefix(cmp.Or(platform, &v1.Platform{}).Variant, "v"), 64)
	return level
}

// cpuLevel returns the latest variant of amd64 that this CPU runs.
func cpuLevel() float64 {
	x := &cpu.X86
	switch {
	case !(x.HasCX16 && x.HasPOPCNT && x.HasSSSE3 && x.HasSSE42):
		return 1
	case !(x.HasAVX2 && x.HasBMI1 && x.HasBMI2 && x.HasFMA):
		return 2
	case !(x.HasAVX512F && x.HasAVX512BW && x.HasAVX512CD && x.HasAVX512DQ && x.HasAVX512VL):
		return 3
	}
	return 4
}

// checkCPU refuses an image whose programs would die of an illegal instruction here. It knows the variants of amd64.
func checkCPU(platforms ...*v1.Platform) error {
	for _, platform := range platforms {
		if runtime.GOARCH == "amd64" && levelOf(platform) > cpuLevel() {
			return refuse("it needs a CPU of level %.20q, and this one is v%v", platform.Variant, cpuLevel())
		}
	}
	return nil
}
