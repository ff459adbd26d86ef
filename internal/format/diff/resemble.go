package diff

import "strings"

// LeastResemblance is what it takes, in percent, for one file to count as another's new name.
const LeastResemblance = 50

// Resemblance is the share of the larger text's bytes, in percent, that both have in whole lines.
func Resemblance(a, b []byte) int {
	if len(a) == 0 || len(b) == 0 {
		return 0
	}
	unmatched := map[string]int{}
	for line := range strings.Lines(string(a)) {
		unmatched[line]++
	}
	shared := 0
	for line := range strings.Lines(string(b)) {
		if unmatched[line] > 0 {
			unmatched[line]--
			shared += len(line)
		}
	}
	return 100 * shared / max(len(a), len(b))
}
