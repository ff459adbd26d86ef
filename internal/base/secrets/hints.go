package secrets

import (
	"strings"
	"sync"
)

// hintIndex finds the hints of all formats in one pass over a text, where a search for each hint would take some 70
// passes. The first three bytes of a hint hash to a slot. At each position of the text, only the hints in the slot of
// the three bytes there are compared.
type hintIndex struct {
	groupAt [1 << slotBits]uint8 // by the slot of a hint's first bytes; group 0 is empty
	groups  [][]hint
}

type hint struct {
	text   string
	format int // its place in formats
}

const (
	shortestHint = 3
	slotBits     = 12
)

// slotOf hashes the last shortestHint bytes that were shifted into window.
func slotOf(window uint32) uint32 { return (window << 8) * 0x9e3779b1 >> (32 - slotBits) }

var hints = sync.OnceValue(func() *hintIndex {
	x := &hintIndex{groups: [][]hint{nil}}
	for i, f := range formats() {
		for _, text := range f.hints {
			slot := slotOf(uint32(text[0])<<16 | uint32(text[1])<<8 | uint32(text[2]))
			if x.groupAt[slot] == 0 {
				x.groupAt[slot] = uint8(len(x.groups))
				x.groups = append(x.groups, nil)
			}
			x.groups[x.groupAt[slot]] = append(x.groups[x.groupAt[slot]], hint{text, i})
		}
	}
	return x
})

// formatsIn reports, for each of formats, whether text has one of that format's hints.
func (x *hintIndex) formatsIn(text string) []bool {
	isHinted := make([]bool, len(formats()))
	var window uint32
	for i := range len(text) {
		window = window<<8 | uint32(text[i])
		group := x.groupAt[slotOf(window)]
		if group == 0 || i+1 < shortestHint {
			continue
		}
		for _, h := range x.groups[group] {
			if strings.HasPrefix(text[i+1-shortestHint:], h.text) {
				isHinted[h.format] = true
			}
		}
	}
	return isHinted
}
