package workspace

// convert applies a function to each item of a list. It never returns nil, which JSON would show as null.
func convert[From, To any](list []From, each func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = each(item)
	}
	return converted
}
