package gitcmd

import (
	"crypto/sha256"
	"errors"
	"os"
	"strings"

	"github.com/ws/ws/internal/base/text"
)

// NewScratch makes an empty repository in a temporary directory, where git reads no configuration that a task wrote.
// hashSize is the length in bytes of its object names. The caller removes the directory.
func NewScratch(hashSize int) (dir string, _ error) {
	dir, err := os.MkdirTemp("", "ws-git-")
	if err != nil {
		return "", err
	}
	config := "[core]\ncommitGraph = false\nmultiPackIndex = false\n"
	if hashSize == sha256.Size {
		config += "repositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n"
	}
	err = errors.Join(
		os.Mkdir(dir+"/objects", 0o700),
		os.Mkdir(dir+"/refs", 0o700),
		os.WriteFile(dir+"/HEAD", []byte("ref: refs/heads/none\n"), 0o600),
		os.WriteFile(dir+"/config", []byte(config), 0o600),
	)
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return dir, nil
}

// Borrowing returns the environment setting that lets git read objects from more directories.
func Borrowing(stores ...string) string {
	quoted := make([]string, len(stores))
	for i, store := range stores {
		quoted[i] = `"` + strings.TrimPrefix(strings.TrimSuffix(text.Path(store), `"`), `"`) + `"`
	}
	return "GIT_ALTERNATE_OBJECT_DIRECTORIES=" + strings.Join(quoted, ":")
}
