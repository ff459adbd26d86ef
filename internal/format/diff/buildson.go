package diff

import "slices"

// BuildsOn reports whether the text later has every edit that turns base into edited, as it does if later was made from
// edited. Further edits may touch those edits, but may not change or reverse them.
func BuildsOn(base, edited, later []byte) bool {
	if merged, conflicts := Merge(base, edited, later, Neither); conflicts == 0 {
		return slices.Equal(merged, later)
	}
	a, b, c := Split(base), Split(edited), Split(later)
	further := Edits(b, c)
	for _, first := range Edits(a, b) {
		for len(further) > 0 && further[0].A1 < first.B0 {
			further = further[1:]
		}
		for _, e := range further {
			if e.A0 > first.B1 {
				break
			}
			// Lines in the place of a deletion may as well be an edit of the deleted lines.
			isBesideDeletion := first.B0 == first.B1
			changesAdded := max(e.A0, first.B0) < min(e.A1, first.B1)
			if isBesideDeletion || changesAdded || sharesLine(a[first.A0:first.A1], c[e.B0:e.B1]) {
				return false
			}
		}
	}
	return true
}

func sharesLine(a, b []string) bool {
	has := make(map[string]bool, len(a))
	for _, line := range a {
		has[line] = true
	}
	return slices.ContainsFunc(b, func(line string) bool { return has[line] })
}
