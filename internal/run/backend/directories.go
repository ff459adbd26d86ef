package backend

import (
	"encoding/json"
	"maps"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/state/store"
)

// Once the user has saved files in a directory and in its parent, times can't tell whether that
// directory was swapped for another, and so whether its old files are those that the task saw.
// Inodes can. They are stored early in a run, since any ws may be the one that seals a step.

type storedDirectories struct {
	Start int64             `json:"start"` // the run's start, which moves on in a warm run
	All   []storedDirectory `json:"all"`
}

type storedDirectory struct {
	Path  text.Raw `json:"path"`
	Inode uint64   `json:"inode"`
}

// KeepDirectories stores the inodes that some real directories had when the run began, by path.
func (a *Active) KeepDirectories(inodes map[string]uint64) error {
	folder := a.workspace.Folder()
	all := readDirectories(folder, a.run.Start)
	known := len(all)
	maps.Copy(all, inodes)
	if len(all) == known {
		return nil // as when a command has joined
	}
	stored := storedDirectories{Start: a.run.Start}
	for path, inode := range all {
		stored.All = append(stored.All, storedDirectory{text.Raw(path), inode})
	}
	data, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	return fsx.WriteFile(fsx.Disk, folder.Directories(), data, false)
}

// readDirectories returns the stored inodes by path. The result is empty if the file is missing, half written or from
// another start.
func readDirectories(folder store.Folder, start int64) map[string]uint64 {
	inodes := map[string]uint64{}
	data, _ := fsx.ReadFile(fsx.Disk, folder.Directories())
	var stored storedDirectories
	err := json.Unmarshal(data, &stored)
	if err != nil || stored.Start != start {
		return inodes
	}
	for _, dir := range stored.All {
		inodes[string(dir.Path)] = dir.Inode
	}
	return inodes
}

// dirInodes returns a function that looks up a stored inode. Most runs never call it, so the file is read on the first
// call.
func dirInodes(folder store.Folder, start int64) func(path string) uint64 {
	read := sync.OnceValue(func() map[string]uint64 { return readDirectories(folder, start) })
	return func(path string) uint64 { return read()[path] }
}
