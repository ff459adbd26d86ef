package backend

import (
	"bytes"
	"cmp"
	"encoding/json"
	"hash/fnv"
	"os"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// A program of the task can read a file, and write it back after ws has passed on a save of the user's. The base is
// then the saved version, so a merge would take the save out of the user's file. To catch that, a run notes what each
// save replaced. A write that puts exactly those lines back gets an unknown base, which makes it a conflict.

// hunk is one place in which a save changed a file. Its lines are hashed. A binary file counts as one line.
type hunk struct {
	Path     text.Raw
	Old, New []uint64
}

// largestCompared bounds the size of a file whose saves are noted line by line.
const largestCompared = 1 << 20

func (a *Active) savesFile() string { return a.workspace.Folder().Path(store.OneRun.Named("saves")) }

// hunksOf returns the places in which two versions of a file differ.
func hunksOf(path string, old, new overlay.Version) (hunks []hunk) {
	if !old.Mode.IsRegular() || !new.Mode.IsRegular() || old.SameContent(new) {
		return nil
	}
	before, after := []string{string(old.Hash[:])}, []string{string(new.Hash[:])}
	if max(old.Size, new.Size) <= largestCompared {
		oldText, oldIsText, _ := old.Text() // then the files count as binary
		newText, newIsText, _ := new.Text()
		if oldIsText && newIsText {
			before, after = diff.Split(oldText), diff.Split(newText)
		}
	}
	for _, e := range diff.Edits(before, after) {
		removed, added := before[e.A0:e.A1], after[e.B0:e.B1]
		// A blank line is like any other, so nothing would tell that it was the same one.
		if strings.TrimSpace(strings.Join(slices.Concat(removed, added), "")) != "" {
			hunks = append(hunks, hunk{text.Raw(path), hashLines(removed), hashLines(added)})
		}
	}
	return hunks
}

func hashLines(lines []string) (hashes []uint64) {
	for _, line := range lines {
		hash := fnv.New64a()
		hash.Write([]byte(line))
		hashes = append(hashes, hash.Sum64())
	}
	return hashes
}

// takesBackAny reports whether h, a hunk of the task's, reverses one of a file's saves, which are listed oldest first.
// Several saves can have changed one place, so h is compared with each as if the later ones had not been made.
func (h hunk) takesBackAny(saves []hunk) bool {
	for _, save := range slices.Backward(saves) {
		if h.takesBack(save) {
			return true
		}
		if len(save.New) > 0 {
			h.Old = replaceRun(h.Old, save.New, save.Old)
		} else {
			h.New = replaceRun(h.New, save.Old, nil)
		}
	}
	return false
}

// takesBack reports whether h, a hunk of the task's, reverses a hunk of a save. The lines around may have changed too.
func (h hunk) takesBack(save hunk) bool {
	if len(save.Old) == 0 || len(save.New) == 0 {
		return slices.Equal(h.Old, save.New) && slices.Equal(h.New, save.Old)
	}
	return indexOfRun(h.Old, save.New) >= 0 && indexOfRun(h.New, save.Old) >= 0
}

// indexOfRun returns the first index at which lines has the consecutive lines of run, or -1.
func indexOfRun(lines, run []uint64) int {
	for at := range len(lines) - len(run) + 1 {
		if slices.Equal(lines[at:at+len(run)], run) {
			return at
		}
	}
	return -1
}

func replaceRun(lines, run, with []uint64) []uint64 {
	at := indexOfRun(lines, run)
	if at < 0 {
		return lines
	}
	return slices.Concat(lines[:at], with, lines[at+len(run):])
}

// noteSave notes which lines the user's edits replace when the view gets the version next at path. Such edits can
// arrive with an apply or a sync, as well as by themselves. A rewind brings no edits, and is recognised by the path's
// base staying the same.
func (s *Showing) noteSave(path string, next overlay.Version) {
	shown := s.active.scanner.AtStart(path)
	baseIn := func(layers *overlay.Lookup, version overlay.Version) overlay.Version {
		return cmp.Or(layers.Find(path), &overlay.Entry{Before: version}).Before
	}
	if !baseIn(s.from, shown).SameContent(baseIn(s.to, next)) {
		s.saves = append(s.saves, hunksOf(path, shown, next)...)
	}
}

func (a *Active) noteSaves(hunks []hunk) error {
	if len(hunks) == 0 {
		return nil
	}
	return appendJSON(a.savesFile(), hunks)
}

// doubtTakenBack gives an unknown base to each file of a step that takes back one of the user's saves.
func (a *Active) doubtTakenBack(step []overlay.Entry) {
	data, _ := os.ReadFile(a.savesFile()) // most runs have no such file
	// Where git has checked files out, the task meant to change them, and what they held is in a commit or a stash.
	if len(data) == 0 || gitmerge.HasCheckedOut(a.workspace.Project.Repo(), step) {
		return
	}
	saves := map[text.Raw][]hunk{}
	for line := range bytes.Lines(data) {
		var hunks []hunk
		_ = json.Unmarshal(line, &hunks) // a kill may have cut the last line short
		for _, h := range hunks {
			saves[h.Path] = append(saves[h.Path], h)
		}
	}
	for path, hunks := range saves {
		e := overlay.Find(step, string(path))
		if e == nil {
			continue
		}
		takesBack := func(own hunk) bool { return own.takesBackAny(hunks) }
		if slices.ContainsFunc(hunksOf(e.Path, e.Before, e.After), takesBack) {
			doubt(e)
		}
	}
}

// doubtStale is for a view that ws has failed to update, as after a sync. It gives an unknown base to each file and ref
// that the task has changed starting from another version than the workspace's present one. Such a change would
// otherwise replace that version unseen.
func (a *Active) doubtStale(step []overlay.Entry) error {
	if a.run.Phase != store.Behind {
		return nil
	}
	pending, err := a.scanner.Store.Fold(a.pending)
	refs := a.workspace.Project.Repo().Common + "/refs"
	for i := range step {
		e := &step[i]
		own := overlay.Find(pending, e.Path)
		if own == nil || e.Unchanged() || e.After.Mode.IsDir() || e.IsGitPart() && !fsx.Beneath(e.Path, refs) {
			continue
		}
		if !own.After.SameContent(e.Before) {
			doubt(e)
		}
	}
	return err
}

// doubt makes an entry a conflict.
func doubt(e *overlay.Entry) {
	e.Before = overlay.Version{Unknown: true}
	e.Flags |= overlay.Rebased
}
