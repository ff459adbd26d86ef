package diff

import "unicode"

// Span is a range of bytes in a line.
type Span struct{ Start, End int }

// Words returns the parts that differ between a line and its replacement. It
// returns nothing if they have too little in common for that to help.
func Words(old, new string) (removed, added []Span) {
	if len(old)+len(new) > 2000 {
		return nil, nil
	}
	a, aAt := words(old)
	b, bAt := words(new)
	changed := 0
	for _, e := range Edits(a, b) {
		removed = append(removed, Span{aAt[e.A0], aAt[e.A1]})
		added = append(added, Span{bAt[e.B0], bAt[e.B1]})
		changed += aAt[e.A1] - aAt[e.A0] + bAt[e.B1] - bAt[e.B0]
	}
	if 10*changed > 7*(len(old)+len(new)) {
		return nil, nil
	}
	return removed, added
}

// words cuts a line into words and single other characters, with the offset of each and of the end.
func words(line string) (parts []string, offsets []int) {
	inWord := false
	for i, r := range line {
		letter := unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_'
		if !letter || !inWord {
			offsets = append(offsets, i)
		}
		inWord = letter
	}
	offsets = append(offsets, len(line))
	for k := range len(offsets) - 1 {
		parts = append(parts, line[offsets[k]:offsets[k+1]])
	}
	return parts, offsets
}
