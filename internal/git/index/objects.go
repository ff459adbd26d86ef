package index

import (
	"encoding/hex"
	"strings"
)

// Objects returns the names, in hex, of all that git expects a repository with this index to have: what is staged, the
// sides of resolved conflicts, and the trees that the index has cached.
func (x Index) Objects() (objects []string) {
	for _, e := range x.Entries {
		if e.Mode() != SubmoduleMode {
			objects = append(objects, e.Hex())
		}
	}
	for _, record := range x.resolved {
		objects = append(objects, record.objects...)
	}
	// Each record of the TREE extension is a name, a line of two counts, and a tree unless the first count is -1.
	for rest := x.trees; rest != ""; {
		_, rest, _ = strings.Cut(rest, "\x00")
		isValid := !strings.HasPrefix(rest, "-")
		_, rest, _ = strings.Cut(rest, "\n")
		if isValid && len(rest) >= x.HashSize {
			objects = append(objects, hex.EncodeToString([]byte(rest[:x.HashSize])))
			rest = rest[x.HashSize:]
		}
	}
	return objects
}
