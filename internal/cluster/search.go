//go:build linux

package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/text"
)

// A snapshot leaves out the untracked files that hold a credential. It can't do without a tracked file, nor take a
// stash out of git's objects, so a credential in those stops it.

// checkUncommitted fails if a workspace's state, or the user's edits, index or stashes, add a credential.
func checkUncommitted(
	ctx context.Context, p *project.Project, state []overlay.Entry, withheld func(string) bool,
) error {
	places, err := uncommittedInGit(ctx, p)
	if err != nil {
		return fmt.Errorf("searching what is not committed for credentials: %w", err)
	}
	for _, e := range overlay.Beneath(state, p.Root) {
		rel := strings.TrimPrefix(fsx.Rest(e.Path, p.Root), "/")
		if e.After.Mode.IsRegular() && e.After.Size <= overlay.MaxText && policy.IsSearched(rel) && !withheld(e.Path) {
			before, _ := e.Before.Read() // then all of it is new
			after, _ := e.After.Read()   // packing it fails too
			if policy.HoldsToken(string(after)) && !policy.HoldsToken(string(before)) {
				places = append(places, text.Path(rel))
			}
		}
	}
	if len(places) > 0 {
		return fault.New(fault.Blocked, "nothing was sent: there is a credential in %s", text.Some(places, 5)).
			Next("take it out, or if it may leave, put ws:allow-secret on its line")
	}
	return nil
}

func uncommittedInGit(ctx context.Context, p *project.Project) (places []string, _ error) {
	repo := p.Repo()
	if repo.Top == "" {
		return nil, nil
	}
	plain := []string{"--patch", "--text", "--unified=0", "--no-color", "--no-ext-diff", "--no-textconv"}
	stashes, _ := repo.Git().Run(ctx, nil, "rev-list", "--walk-reflogs", "refs/stash", "--") // it fails without any
	commands := map[string][]string{"your edits": {"diff"}, "what you have staged": {"diff", "--cached"}}
	if stashes != "" {
		own := []string{"log", "--root", "--diff-merges=first-parent", "--format="}
		commands["a stash"] = slices.Concat(own, strings.Fields(stashes), []string{"--not", "--branches", "--remotes"})
	}
	for _, place := range slices.Sorted(maps.Keys(commands)) {
		patch, err := repo.Git().Run(ctx, nil, slices.Concat(commands[place], plain, []string{"--", p.Root})...)
		if err != nil {
			return nil, err
		}
		var added strings.Builder
		for line := range strings.Lines(patch) {
			if line[0] == '+' {
				added.WriteString(line[1:])
			}
		}
		if policy.HoldsToken(added.String()) {
			places = append(places, place)
		}
	}
	return places, nil
}
