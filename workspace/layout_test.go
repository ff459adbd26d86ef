package workspace_test

import (
	"go/build"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// folders holds the top folders from the top of the program down. Each may import only itself and later ones.
var folders = strings.Fields(`cmd front workspace remote ops review run sandbox state policy net merge git
	overlay rollback journal format base`)

// frontEndsMayUse is all that a front end imports, so that another program could do whatever it does.
var frontEndsMayUse = strings.Fields("front workspace review overlay format base")

func TestImportsPointDown(t *testing.T) {
	const module = "github.com/ws/ws/"
	folderOf := func(path string) string {
		folder, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(path, module), "internal/"), "/")
		return folder
	}
	err := filepath.WalkDir("..", func(dir string, entry fs.DirEntry, err error) error {
		from := folderOf(strings.TrimPrefix(dir, "../"))
		if err != nil || !entry.IsDir() || !slices.Contains(folders, from) {
			return err
		}
		found, _ := build.ImportDir(dir, 0) // a folder may have only other folders
		for _, path := range found.Imports {
			to := slices.Index(folders, folderOf(path))
			isAbove := to < slices.Index(folders, from)
			isInternal := from == "front" && !slices.Contains(frontEndsMayUse, folderOf(path))
			if strings.HasPrefix(path, module) && to >= 0 && (isAbove || isInternal) {
				t.Errorf("%s may not import %s", dir, path)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
