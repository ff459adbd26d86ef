package backend

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/sandbox"
)

// An agent's home is an overlay at the path of the user's home, because its login and private files are kept there.
// If the image's home has that path too, the overlay would cover the image's toolchains. This file lets the image's
// entries show through, wherever nothing of the user's or the agent's is in the way.

// keepImagesHome carries out Image.KeepsHome. It must follow the steps that add mounts.
func (l *layout) keepImagesHome() {
	home := l.request.View.Home
	at := slices.IndexFunc(l.mounts, func(m sandbox.Mount) bool { return m.Path == home && m.Kind == sandbox.Overlay })
	if l.request.Image.KeepsHome && at >= 0 {
		l.mounts[at].Through = l.imageEntries(home, l.takenIn(home))
	}
}

// takenIn returns the paths in home at which the view has something of its own. The last part of each may be a pattern.
func (l *layout) takenIn(home string) []string {
	agent := l.request.Agent
	taken := slices.Concat(l.request.View.Shown(), text.Convert[string](slices.Concat(agent.Private, agent.Logins)))
	for _, m := range l.mounts {
		taken = append(taken, m.Path)
	}
	for _, standIn := range l.request.View.StandIns {
		taken = append(taken, standIn.Path)
	}
	return slices.DeleteFunc(taken, func(path string) bool { return !fsx.Beneath(path, home) })
}

// imageEntries returns the largest parts of a directory of the image that hold none of the paths in taken. What the
// workspace's tasks have written to the image counts too.
func (l *layout) imageEntries(dir string, taken []string) (entries []sandbox.ImageEntry) {
	image := l.request.Image
	inDir := map[string]string{} // for each name, the file that the task would see
	for _, layer := range []string{image.Root, image.Upper} {
		names, _ := fsx.Disk.ReadDir(layer + dir) // the layer may lack the directory
		for _, name := range names {
			inDir[name] = layer + dir + "/" + name
		}
	}
	for name, file := range inDir {
		path, st := dir+"/"+name, fsx.Probe(file)
		isTaken := slices.ContainsFunc(taken, func(pattern string) bool {
			matches, _ := filepath.Match(pattern, path) // a plain path need not be a valid pattern
			return matches || pattern == path
		})
		private := PrivateLayer(l.folder(), l.request.Agent.Name) + path
		holdsTaken := fsx.HoldsAny(path, taken) || fsx.Probe(private).Exists()
		switch {
		case isTaken, holdsTaken && !st.IsDir():
		case holdsTaken:
			entries = append(entries, l.imageEntries(path, taken)...)
		case st.IsDir() || st.IsRegular() || st.IsLink():
			target, _ := os.Readlink(file) // only a link has one
			entries = append(entries, sandbox.ImageEntry{Path: path, IsDir: st.IsDir(), Link: target})
		}
	}
	return entries
}
