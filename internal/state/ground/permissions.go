package ground

import (
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
)

// Permissions are the read and write bits of a file's mode. Git records only whether a file is executable, so it can
// neither tell that the user has changed these bits nor put them back. A still ground on the real files therefore notes
// the permissions that most tracked files have, and keeps each file that has others.
type Permissions fsx.Mode

// given returns a regular file's mode with the permissions p. An executable file can be run by all who can read it.
func (p Permissions) given(mode fsx.Mode) fsx.Mode {
	if p == 0 || !mode.IsRegular() {
		return mode
	}
	bits := fsx.Mode(p)
	if mode&0o100 != 0 {
		bits |= bits & 0o444 >> 2
	}
	return fsx.Regular | bits
}

// exceptions returns the paths of the files that have other permissions than p.
func (p Permissions) exceptions(files []fileMode) (paths []string) {
	for _, file := range files {
		if p.given(file.mode) != file.mode {
			paths = append(paths, file.path)
		}
	}
	return paths
}

// commonest returns the permissions that most of the files have, or 0 if there are no files.
func commonest(files []fileMode) (most Permissions) {
	counts := map[Permissions]int{}
	for _, file := range files {
		p := Permissions(file.mode & 0o666)
		counts[p]++
		if counts[p] > counts[most] {
			most = p
		}
	}
	return most
}

type fileMode struct {
	path string
	mode fsx.Mode
}

// trackedModes returns the modes of the real, regular files that the user's indexes list. If within is not nil, it
// returns only those within these paths.
func trackedModes(checkouts []gitmerge.Checkout, within []string) (files []fileMode) {
	isWanted := map[string]bool{"/": within == nil}
	for _, path := range within {
		isWanted[path] = true
	}
	for _, c := range checkouts {
		staged, _ := c.Repo.Index() // without the index, files keep the permissions that they have
		for _, e := range staged.Entries {
			path := c.Repo.Top + "/" + e.Name
			above := path
			for above != "/" && !isWanted[above] {
				above = fsx.Parent(above)
			}
			if isWanted[above] {
				files = append(files, fileMode{path: path})
			}
		}
	}
	_ = fsx.Parallel(len(files), func(i int) error {
		files[i].mode = fsx.Probe(files[i].path).Mode
		return nil
	})
	return slices.DeleteFunc(files, func(file fileMode) bool { return !file.mode.IsRegular() })
}
