package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/overlay"
)

// The pods' snapshot leaves out the untracked files that hold a credential. But it can't leave out a tracked file, nor
// a stash's edit of one, so a credential in one of those stops the run.

// checkUncommitted fails if a workspace's state, or the user's edits, index or stashes, add a credential. A
// package that a task has installed is left to withholdUnsearched.
func checkUncommitted(
	ctx context.Context, p *project.Project, state []overlay.Entry, tracked, withheld func(string) bool,
) error {
	places, err := uncommittedInGit(ctx, p)
	if err != nil {
		return fmt.Errorf("searching what is not committed for credentials: %w", err)
	}
	for _, e := range overlay.Beneath(state, p.Root) {
		rel := strings.TrimPrefix(fsx.Rest(e.Path, p.Root), "/")
		hasContent := e.After.Mode.IsRegular() && e.After.Size <= overlay.MaxText || e.After.Mode.IsLink()
		isInstalled := policy.IsInstalled(rel) && e.After.Source.File() != "" && !tracked(e.Path)
		if hasContent && !isInstalled && !fsx.Within(rel, ".git") && !withheld(e.Path) {
			before, _ := e.Before.Read() // on an error, all of the content counts as new
			after, _ := e.After.Read()   // on an error, packing the file fails too
			if gainsToken(string(before), string(after)) {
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

// withholdUnsearched leaves out of a view the files of dependencies and tools that hold a credential, such as
// .terraform/terraform.tfstate or a package's .npmrc. A task on this machine sees those files, since searching them
// would slow every start. Nothing tells a package's sample key from a real one, so the user is told what is left out.
func (s *submission) withholdUnsearched(view []overlay.Entry, isExempt func(path string) bool) []overlay.Entry {
	p := s.workspace.Project
	files := map[string]string{}
	for _, e := range overlay.Beneath(view, p.Root) {
		if e.After.Mode.IsRegular() {
			files[e.Path] = e.After.Source.File()
		}
	}
	found := slices.DeleteFunc(policy.UnsearchedSecrets(p.Root, p.Store.Surveys(), files), isExempt)
	if len(found) == 0 {
		return view
	}
	names := make([]string, len(found))
	for i, path := range found {
		names[i] = text.Path(path[len(p.Root)+1:])
	}
	p.Notify("the pods go without what holds a credential: " + text.Some(names, 5) +
		"; to send a harmless one, add --show PATH")
	others := s.withheld
	s.withheld = func(path string, isDir bool) bool { return slices.Contains(found, path) || others(path, isDir) }
	return slices.DeleteFunc(view, func(e overlay.Entry) bool { return slices.Contains(found, e.Path) })
}

func gainsToken(before, after string) bool {
	for _, m := range secrets.Find(before) {
		after = strings.ReplaceAll(after, before[m.Start:m.End], "")
	}
	return policy.HoldsToken(after)
}

// unwatched returns the files that have gained a credential, among those whose edits git has been told to overlook, as
// by --assume-unchanged.
func unwatched(ctx context.Context, repo gitrepo.Repo) (names []string, _ error) {
	rows, err := repo.Git().List(ctx, "ls-files", "-z", "-v", "--full-name", "--", ":/")
	for _, row := range rows {
		if tag, name, _ := strings.Cut(row, " "); tag != "H" {
			now, _ := fsx.ReadFile(fsx.Disk, repo.Top+"/"+name) // a sparse checkout lacks it
			if policy.HoldsToken(string(now)) {
				staged, _ := repo.Git().Run(ctx, nil, "cat-file", "blob", ":0:"+name) // on an error, all is new
				if gainsToken(staged, string(now)) {
					names = append(names, text.Path(name))
				}
			}
		}
	}
	return names, err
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
	names, err := unwatched(ctx, repo)
	return append(places, names...), err
}
