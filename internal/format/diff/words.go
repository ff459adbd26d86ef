package diff

import (
	"strings"
	"unicode"
)

// Span is a range of bytes in a line.
type Span struct{ Start, End int }

// Words returns the parts of a line that its replacement removes, and the parts of the replacement that are added, for
// highlighting. It returns nothing if the lines are very long, or have too little in common for that to help.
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

// words cuts a line into words and single other characters. offsets has the start of each part, and then the line's
// end.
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

// Piece is some text that two versions share, or that only one of them has.
type Piece struct {
	Mark byte // ' ' for shared text, '-' for removed text, '+' for added text
	Text string
}

// ByWord returns the new text as pieces, with the removed words among them, as git diff --word-diff does. A word is any
// run of characters between white space.
func ByWord(old, new string) (pieces []Piece) {
	a, aAt := fields(old)
	b, bAt := fields(new)
	done := 0
	for _, e := range Edits(a, b) {
		at := done
		if e.B0 < e.B1 {
			at = bAt[e.B0].Start
		} else if e.B0 > 0 {
			at = bAt[e.B0-1].End
		}
		pieces = append(pieces, Piece{' ', new[done:at]})
		done = at
		if e.A0 < e.A1 {
			pieces = append(pieces, Piece{'-', old[aAt[e.A0].Start:aAt[e.A1-1].End]})
		}
		if e.B0 < e.B1 {
			done = bAt[e.B1-1].End
			pieces = append(pieces, Piece{'+', new[at:done]})
		}
	}
	return append(pieces, Piece{' ', new[done:]})
}

func isSpace(r rune) bool { return r == ' ' || r >= '\t' && r <= '\r' }

func fields(text string) (words []string, spans []Span) {
	at := 0
	for word := range strings.FieldsFuncSeq(text, isSpace) {
		at += strings.Index(text[at:], word)
		words = append(words, word)
		spans = append(spans, Span{at, at + len(word)})
		at += len(word)
	}
	return words, spans
}

// EditsIgnoringSpace is like Edits, but counts two lines as equal if they differ only in white space.
func EditsIgnoringSpace(a, b []string) []Edit { return Edits(withoutSpace(a), withoutSpace(b)) }

func withoutSpace(lines []string) []string {
	bare := make([]string, len(lines))
	for i, line := range lines {
		bare[i] = strings.Join(strings.FieldsFunc(line, isSpace), "") + "\n"
	}
	return bare
}
