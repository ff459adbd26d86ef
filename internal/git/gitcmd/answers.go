package gitcmd

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fsx"
)

// Answers is a cache of git's answers about a repository that the cache's owner knows to be unchanged. It saves
// starting git, which takes longer than a short command does. The zero value is an empty cache.
//
// Use it for summaries, and never for a safety check: an edit of the user's own configuration is noticed at once, but
// an edit of a file which that configuration names is noticed only when the answers expire.
type Answers struct {
	mu    sync.Mutex
	since time.Time
	known map[string]reply
}

type reply struct {
	out string
	err error
}

const (
	answersLast     = time.Minute
	mostAnswers     = 200
	longestQuestion = 16 << 10
)

type answersKey struct{}

// WithAnswers returns a context in which Git.Run uses the cache a. If a is nil, nothing is cached.
func WithAnswers(ctx context.Context, a *Answers) context.Context {
	return context.WithValue(ctx, answersKey{}, a)
}

// remembered returns the cached answer to a question, or else calls ask and caches the answer.
func (g Git) remembered(ctx context.Context, input []byte, args []string, ask func() (string, error)) (string, error) {
	a, _ := ctx.Value(answersKey{}).(*Answers)
	if a == nil || len(input) > longestQuestion {
		return ask()
	}
	question := fmt.Sprintf("%q %q %q %d", g.dir, args, input, g.usersSettingsChanged())
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Since(a.since) > answersLast || len(a.known) >= mostAnswers {
		a.since = time.Now()
		a.known = map[string]reply{}
	}
	if known, found := a.known[question]; found {
		return known.out, known.err
	}
	out, err := ask()
	const saysNo = 1
	if err == nil || ExitedWith(err, saysNo) {
		a.known[question] = reply{out, err}
	}
	return out, err
}

// usersSettingsChanged returns the times at which the user's own git files last changed.
func (g Git) usersSettingsChanged() (times []int64) {
	home := g.Getenv("HOME")
	xdg := cmp.Or(g.Getenv("XDG_CONFIG_HOME"), home+"/.config")
	for _, file := range []string{home + "/.gitconfig", xdg + "/git/config", xdg + "/git/ignore"} {
		times = append(times, fsx.Probe(file).Ctime)
	}
	return times
}
