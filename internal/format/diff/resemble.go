package diff

import "strings"

// LeastResemblance is the Resemblance, in percent, from which a new file counts as a deleted file renamed.
const LeastResemblance = 50

// Resemblance returns the size of the whole lines that two texts share, as a percentage of the larger text.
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
