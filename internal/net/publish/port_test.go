package publish

import (
	"slices"
	"testing"
)

func TestParse(t *testing.T) {
	right := map[string]Port{"3000": {3000, 3000}, "8080:3000": {8080, 3000}, "1:65535": {1, 65535}, "0:80": {0, 80}}
	for spec, want := range right {
		if got, err := Parse(spec); got != want || err != nil {
			t.Errorf("%q is %v (%v), want %v", spec, got, err, want)
		}
	}
	wrong := []string{"", "0", "65536", "-1", "+1", "80:", ":80", "80/udp", "1:2:3", "localhost:80", "0.0.0.0:80"}
	for _, spec := range wrong {
		if got, err := Parse(spec); err == nil {
			t.Errorf("%q was accepted as %v", spec, got)
		}
	}
}

func TestDistinct(t *testing.T) {
	got, err := Distinct([]Port{{1, 2}, {3, 2}, {1, 2}, {0, 2}, {0, 3}, {0, 2}})
	if want := []Port{{1, 2}, {3, 2}, {0, 2}, {0, 3}}; !slices.Equal(got, want) || err != nil {
		t.Errorf("got %v (%v), want %v", got, err, want)
	}
	for _, ports := range [][]Port{{{1, 2}, {1, 3}}, {{2, 0}}, {{-1, 2}}, {{1, 70000}}} {
		if _, err := Distinct(ports); err == nil {
			t.Errorf("%v were accepted", ports)
		}
	}
}
