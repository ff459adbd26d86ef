package pathspec

import (
	"slices"
	"testing"
)

func TestSplit(t *testing.T) {
	typed := []string{"src", ":!a", ":^b", ":!:c", ":(exclude)d", Excluding(":!e"), "./:!f", ":(icase)g"}
	named, excluded, err := Split(typed)
	if err != nil {
		t.Fatal(err)
	}
	if want := []string{"src", "./:!f", ":(icase)g"}; !slices.Equal(named, want) {
		t.Errorf("named %q, want %q", named, want)
	}
	if want := []string{"a", "b", "c", "d", ":!e"}; !slices.Equal(excluded, want) {
		t.Errorf("excluded %q, want %q", excluded, want)
	}
}

func TestSplitRefusesWhatWouldExcludeNothing(t *testing.T) {
	for _, word := range []string{":!", ":^:", ":(exclude)", ":(exclude,icase)a", ":(top,exclude)a"} {
		if _, _, err := Split([]string{word}); err == nil {
			t.Errorf("%q was accepted", word)
		}
	}
}
