package text

import (
	"fmt"
	"strings"
)

// Count gives "1 file" or "2 files".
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

// Size gives a number of bytes in the largest unit that fits.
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

// Some lists the first few of names and counts the rest.
func Some(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
