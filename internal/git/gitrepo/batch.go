package gitrepo

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/ws/ws/internal/git/gitcmd"
)

// A review starts git a dozen times, and a listing reviews every workspace. Most of those questions are the same for
// all workspaces, or are about a few objects. Within a batch, the first kind is asked once, and the second kind is
// answered by a Shortcut, through gits that stay running.

// batch is what the reviews of one listing share.
type batch struct {
	ctx     context.Context
	repo    Repo
	answers sync.Map // by key, the function that returns the answer; see Shared
	ignores *gitcmd.Dialog

	opening         sync.Once
	close           func()     // nil unless the fields below are set
	plain           gitcmd.Git // has the real objects, and knows no remote to fetch from
	kinds, contents *gitcmd.Dialog
}

type batchKey struct{}

// WithBatch returns a context in which questions about the repository share git's processes and answers, and the
// function that ends the batch. An answer is as old as the batch, so use one for summaries, never for a safety check.
func (r Repo) WithBatch(ctx context.Context) (_ context.Context, end func()) {
	b := &batch{repo: r}
	b.ctx = context.WithValue(ctx, batchKey{}, b)
	b.ignores = r.Git("GIT_FLUSH=1").Dialog(ctx, append(checkIgnore(), "--non-matching")...)
	return b.ctx, func() {
		b.ignores.Close()
		if b.close != nil {
			b.kinds.Close()
			b.contents.Close()
			b.close()
		}
	}
}

func batchOf(ctx context.Context) *batch {
	b, _ := ctx.Value(batchKey{}).(*batch)
	return b
}

// Shared returns the result of work. Within a batch, work is done once for each key, and callers must not change the
// result.
func Shared[T any](ctx context.Context, key string, work func() (T, error)) (T, error) {
	b := batchOf(ctx)
	if b == nil {
		return work()
	}
	once, _ := b.answers.LoadOrStore(key, sync.OnceValues(work))
	return once.(func() (T, error))()
}

// Forget drops a result of Shared that is not worth its memory.
func Forget(ctx context.Context, key string) {
	if b := batchOf(ctx); b != nil {
		b.answers.Delete(key)
	}
}

// open readies the gits that read the real objects, and reports whether that has worked. like is any object's name.
func (b *batch) open(like string) bool {
	b.opening.Do(func() {
		git, remove, err := Borrowed{Repo: b.repo, Dir: b.repo.Common}.open(like)
		if err != nil {
			return
		}
		b.plain = git
		b.kinds = git.Dialog(b.ctx, "cat-file", "--batch-check")
		b.contents = git.Dialog(b.ctx, "cat-file", "--batch")
		b.close = remove
	})
	return b.close != nil
}

// ask runs git on the real objects, once for each question.
func (b *batch) ask(input string, args ...string) (string, error) {
	return Shared(b.ctx, fmt.Sprintf("git %q %s", args, input), func() (string, error) {
		return b.plain.Run(b.ctx, []byte(input), args...)
	})
}

// objectHeader describes an object. The kind is "" if there is no such object.
type objectHeader struct {
	kind string
	size int
}

// readHeader reads the line "NAME KIND SIZE" or "NAME missing".
func readHeader(out *bufio.Reader) (h objectHeader, _ error) {
	line, err := out.ReadString('\n')
	if words := strings.Fields(line); err == nil && len(words) == 3 {
		h.kind = words[1]
		h.size, err = strconv.Atoi(words[2])
	}
	return h, err
}

// header describes a real object.
func (b *batch) header(object string) (objectHeader, error) {
	return Shared(b.ctx, "header "+object, func() (h objectHeader, _ error) {
		err := b.kinds.Ask(object+"\n", func(out *bufio.Reader) (err error) {
			h, err = readHeader(out)
			return err
		})
		return h, err
	})
}

// content returns a small real object of some kind.
func (b *batch) content(object, kind string) ([]byte, error) {
	if h, _ := b.header(object); h.kind != kind || h.size > largestLoose {
		return nil, errors.New("the repository has no such small " + kind)
	}
	return Shared(b.ctx, "content "+object, func() (data []byte, _ error) {
		err := b.contents.Ask(object+"\n", func(out *bufio.Reader) error {
			h, err := readHeader(out)
			if err != nil || h.kind != kind {
				return errors.Join(err, errors.New("the object has gone"))
			}
			data = make([]byte, h.size)
			if _, err := io.ReadFull(out, data); err != nil {
				return err
			}
			_, err = out.ReadByte() // a newline
			return err
		})
		return data, err
	})
}

// ignoreMatches returns what git check-ignore prints for some names, if the batch can say. b may be nil.
func (b *batch) ignoreMatches(g gitcmd.Git, names []string) (matches string, ok bool) {
	const mostNames = 100 // for more, starting git is quicker than taking turns with it
	if b == nil || g.Dir() != b.repo.Top || len(names) > mostNames {
		return "", false
	}
	read := func(out *bufio.Reader) (err error) {
		for i := 0; i < matchFields && err == nil; i++ {
			var field string
			field, err = out.ReadString(0)
			matches += field
		}
		return err
	}
	for _, name := range names {
		if b.ignores.Ask(name+"\x00", read) != nil {
			return "", false
		}
	}
	return matches, true
}
