package vet

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
)

// Tainted returns those of some stashes of the git directory dir that add a secret to the commit which they were made
// on. A stash never changes, so each is searched once for each set of patterns.
func (v Vetter) Tainted(ctx context.Context, dir string, stashes []string) (tainted []string, _ error) {
	if len(stashes) == 0 {
		return nil, nil
	}
	verdicts := map[string]bool{}
	data, _ := fsx.ReadFile(fsx.Disk, v.Stashes)
	_ = json.Unmarshal(data, &verdicts) // what is not remembered is searched again
	fresh := slices.DeleteFunc(slices.Clone(stashes), func(stash string) bool {
		_, isKnown := verdicts[stash+v.Patterns]
		return isKnown
	})
	if len(fresh) > 0 {
		p, err := v.newPacker(ctx, dir, Roots{Tips: fresh})
		if err != nil {
			return nil, err
		}
		defer p.close()
		for _, stash := range fresh {
			isTainted, err := v.addsSecret(ctx, p, stash)
			if gitcmd.ExitedWith(err, 128) {
				tainted = append(tainted, stash) // git can't read all of it
			} else if err != nil {
				return nil, err
			} else {
				verdicts[stash+v.Patterns] = isTainted
			}
		}
		data, _ = json.Marshal(verdicts)
		_ = fsx.MkdirAll(fsx.Disk, fsx.Parent(v.Stashes))
		_ = fsx.ReplaceFile(v.Stashes, data, 0o600, false) // likewise
	}
	for _, stash := range stashes {
		if verdicts[stash+v.Patterns] {
			tainted = append(tainted, stash)
		}
	}
	return tainted, nil
}

// addsSecret reports whether a stash has a new file that is a secret, or a new version of a file that the user hides.
// The stash's first parent is the commit that it was made on, the second is the index, and the third has the untracked
// files.
func (v Vetter) addsSecret(ctx context.Context, p *packer, stash string) (bool, error) {
	git := p.git()
	line, err := git.Line(ctx, "rev-parse", stash+"^@")
	parents := strings.Fields(line)
	if err != nil || len(parents) == 0 {
		return true, err
	}
	reader := &blobReader{Dialog: git.Dialog(ctx, "cat-file", "--batch")}
	defer reader.Close()
	var secrets []string
	for i, commit := range append([]string{stash}, parents[1:]...) {
		trees := []string{parents[0], commit}
		if i == 2 {
			trees = []string{"--root", commit}
		}
		diff := []string{"diff-tree", "-r", "-z", "--no-commit-id", "--no-renames", "--diff-filter=AMT"}
		rows, err := git.List(ctx, append(diff, trees...)...)
		if err != nil {
			return false, err
		}
		for row := range slices.Chunk(rows, 2) { // ":MODE MODE BLOB BLOB STATUS", old before new, and then the name
			fields := strings.Fields(row[0])
			mode, blob, isAdded, name := fields[1], fields[3], fields[4] == "A", row[1]
			read := func() string { return reader.read(blob) }
			if mode != "160000" && (v.Hides(p.dir, name) || isAdded && v.IsSecret(name, read)) {
				secrets = append(secrets, blob)
			}
		}
	}
	if reader.err != nil || len(secrets) == 0 {
		return false, reader.err
	}
	// A copy of a committed file, such as .env.example, tells nothing new.
	committed, err := git.Run(ctx, nil, "ls-tree", "-r", "--full-tree", parents[0])
	isNew := func(blob string) bool { return !strings.Contains(committed, " blob "+blob+"\t") }
	return slices.ContainsFunc(secrets, isNew), err
}

// blobReader reads blobs through one git, which starts at the first read.
type blobReader struct {
	*gitcmd.Dialog
	err error // the first failure
}

// read returns the content of a blob; "" if the blob is missing, or too large to search.
func (r *blobReader) read(blob string) string {
	const largest = 1 << 20
	var content strings.Builder
	r.err = cmp.Or(r.err, r.Ask(blob+"\n", func(answer *bufio.Reader) error {
		header, err := answer.ReadString('\n')
		var size int64
		if _, scanErr := fmt.Sscanf(header, blob+" blob %d", &size); scanErr != nil {
			return err
		}
		var to io.Writer = &content
		if size > largest {
			to = io.Discard
		}
		_, err = io.CopyN(to, answer, size+1) // git ends the content with a newline
		return err
	}))
	return content.String()
}
