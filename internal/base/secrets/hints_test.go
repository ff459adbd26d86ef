package secrets

import (
	"slices"
	"strings"
	"testing"
)

func TestIndexFindsWhatASearchForEachHintFinds(t *testing.T) {
	texts := []string{"", "g", "gh", "plain words"}
	for _, f := range formats() {
		for _, hint := range f.hints {
			texts = append(texts, hint, "x"+hint, "\xff\x00"+hint+"y", hint[:2]+hint, hint[1:], hint[:len(hint)-1])
		}
	}
	for _, text := range append(texts, strings.Join(texts, "")) {
		got := hints().formatsIn(text)
		for i, f := range formats() {
			want := slices.ContainsFunc(f.hints, func(hint string) bool { return strings.Contains(text, hint) })
			if got[i] != want {
				t.Errorf("%q has a hint of a %s: got %t, want %t", text, f.kind, got[i], want)
			}
		}
	}
}
