package text

import (
	"fmt"
	"strings"
)

// Count returns a number with its noun, such as "1 file", "2 files" or "2 copies".
func Count(n int, noun string) string {
	stem, endsInY := strings.CutSuffix(noun, "y")
	afterVowel := strings.TrimRight(stem, "aeiou") != stem
	switch {
	case n == 1:
		return "1 " + noun
	case endsInY && !afterVowel:
		return fmt.Sprintf("%d %sies", n, stem)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Size returns a number of bytes in the largest unit that fits, such as "1.5 MiB".
func Size(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	value := float64(n) / 1024
	unit := 0
	for ; value >= 1024; unit++ {
		value /= 1024
	}
	number := strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0")
	return fmt.Sprintf("%s %ciB", number, "KMGTPE"[unit])
}

// Some joins up to most names with commas, and counts the rest, as in "a, b and 3 more".
func Some(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
