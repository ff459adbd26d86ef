package gitmerge

import (
	"bytes"
	"cmp"

	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/overlay"
)

// This file compares and combines the edits in several versions of one file.

// asFile returns a version as git sees it: a directory counts as absent.
func asFile(v overlay.Version) overlay.Version {
	if v.Mode.IsDir() {
		return overlay.Version{}
	}
	return v
}

const executable = 0o100

func isSameToGit(a, b overlay.Version) bool {
	return a.SameContent(b) && (!a.Mode.IsRegular() || a.Mode&executable == b.Mode&executable)
}

// textsOf returns the content of some versions, and whether all are text. An absent file counts as an empty text.
func textsOf(versions ...overlay.Version) (texts [][]byte, areText bool) {
	for _, v := range versions {
		data, isText, _ := v.Text() // what can't be read can't be merged
		if v.Mode.Exists() && !(isText && v.Mode.IsRegular()) {
			return nil, false
		}
		texts = append(texts, data)
	}
	return texts, true
}

// agreed returns base with only those edits of edited that other has too, whether to lines or to the mode.
func agreed(base, edited, other overlay.Version) overlay.Version {
	both := base
	texts, isByLine := textsOf(base, edited, other)
	switch {
	case edited.SameContent(other):
		both = edited
	case isByLine && edited.Mode.Exists() && other.Mode.Exists():
		both = overlay.WithData(cmp.Or(base.Mode, edited.Mode), diff.Agreed(texts[0], texts[1], texts[2]))
	}
	if both.Mode.IsRegular() && edited.Mode.IsRegular() && base.Mode.IsRegular() {
		both.Mode = base.Mode
		if other.Mode.IsRegular() && edited.Mode&executable == other.Mode&executable {
			both.Mode = edited.Mode
		}
	}
	return both
}

// mayHaveEdits reports whether a file has the edits that turn base into edited. If the file has been changed in a way
// that can't be compared by line, it may have them.
func mayHaveEdits(file, base, edited overlay.Version) bool {
	switch {
	case edited.SameContent(base): // only the mode was edited
		return file.Mode&executable == edited.Mode&executable
	case file.SameContent(base) || !file.Mode.Exists():
		return isSameToGit(file, edited)
	}
	texts, isByLine := textsOf(base, edited, file)
	return !isByLine || !base.Mode.Exists() || !edited.Mode.Exists() || diff.BuildsOn(texts[0], texts[1], texts[2])
}

// withEdits returns a file with the edits that turn base into edited. Unlike in withChange, edits that only touch do
// not collide. Where two do collide, edited wins.
func withEdits(file, base, edited overlay.Version) overlay.Version {
	result := edited
	texts, isByLine := textsOf(base, edited, file)
	switch {
	case edited.Mode.IsDir() || file.SameContent(base):
	case edited.SameContent(base):
		result = file
	case isByLine && base.Mode.Exists() && edited.Mode.Exists() && file.Mode.Exists():
		data, _ := diff.Transplant(texts[0], texts[1], texts[2])
		result = overlay.WithData(edited.Mode, data)
	}
	if result.Mode.IsRegular() && edited.Mode.IsRegular() && file.Mode.IsRegular() {
		result.Mode = file.Mode
		if edited.Mode != base.Mode {
			result.Mode = edited.Mode
		}
	}
	return result
}

// withoutTasksLines returns a file without the lines that a workspace's entry inserts.
func withoutTasksLines(file overlay.Version, e overlay.Entry) overlay.Version {
	texts, isByLine := textsOf(file, e.Before, e.After)
	if !isByLine || !file.Mode.Exists() {
		return file
	}
	return overlay.WithData(file.Mode, diff.WithoutInserted(texts[0], texts[1], texts[2]))
}

// withCRLF returns a text file with a carriage return before each line feed, and any other file as it is.
func withCRLF(file overlay.Version) overlay.Version {
	texts, isByLine := textsOf(file)
	if !isByLine || !file.Mode.Exists() {
		return file
	}
	return overlay.WithData(file.Mode, bytes.ReplaceAll(texts[0], []byte("\n"), []byte("\r\n")))
}
