package diff

import "strings"

// Agreed returns base with only those edits that both edited and other have: a line is added if both add it, and
// removed if both remove it. Line endings are ignored in other, which gives the result none of its bytes.
func Agreed(base, edited, other []byte) []byte {
	a, b, c := Split(base), Split(edited), withoutEndings(Split(other))
	otherKeeps := kept(withoutEndings(a), c)
	otherHas := kept(withoutEndings(b), c)
	var out []string
	done := 0
	for _, e := range Edits(a, b) {
		out = append(out, a[done:e.A0]...)
		for i := e.A0; i < e.A1; i++ {
			if otherKeeps[i] {
				out = append(out, a[i])
			}
		}
		for i := e.B0; i < e.B1; i++ {
			if otherHas[i] {
				out = append(out, b[i])
			}
		}
		done = e.A1
	}
	return joinWhole(append(out, a[done:]...))
}

// kept reports for each of the lines a whether the edits that lead to b leave that line.
func kept(a, b []string) []bool {
	isKept := make([]bool, len(a))
	for i := range isKept {
		isKept[i] = true
	}
	for _, e := range Edits(a, b) {
		clear(isKept[e.A0:e.A1])
	}
	return isKept
}

func withoutEndings(lines []string) []string {
	trimmed := make([]string, len(lines))
	for i, line := range lines {
		trimmed[i] = strings.TrimRight(line, "\r\n")
	}
	return trimmed
}
