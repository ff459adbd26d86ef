package handoff

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/carry"
	"github.com/ws/ws/overlay"
)

// A push that can't carry something is refused, and the user mends the workspace. A pod's workspace can't be mended,
// since the pod is gone before the user hears of the refusal. So with Departure.Salvages, this file leaves out only
// what can't be carried, and keeps the rest of the work. That is a credential, or a pointer to a submodule's commit
// that only the pod has.

// lose notes a part of the task's work that is left out.
func (d *Departure) lose(what, why string) {
	d.left.Lost = append(d.left.Lost, "left out "+what+", because of "+why)
}

// Lost returns a line for the user about each part of the task's work that Salvages has left out of the latest state.
func (d *Departure) Lost() []string {
	lost := d.left.Lost
	if len(lost) <= mostLost {
		return lost
	}
	more := fmt.Sprintf("left out %d more, which ws log --output lists", len(lost)-mostLost+1)
	return append(slices.Clone(lost[:mostLost-1]), more)
}

// mostLost is how many lines Lost returns at most.
const mostLost = 10

// salvageFiles returns the files that hold no credential.
func (d *Departure) salvageFiles(ctx context.Context, files []overlay.Entry) []overlay.Entry {
	trial := *d
	trial.Secrets = nil
	trial.inspectFiles(ctx, files)
	for _, e := range files {
		if base, isText, _ := e.Before.Text(); isText && e.After.Mode.IsRegular() {
			trial.mayCarryBase(ctx, e, string(base))
		}
	}
	flagged := map[string]bool{}
	for _, f := range trial.Secrets {
		flagged[f.Path] = true
	}
	return slices.DeleteFunc(files, func(e overlay.Entry) bool {
		name := d.name(e.Path)
		if flagged[name] {
			d.lose("the file "+text.Path(name), "a credential in it")
		}
		return flagged[name]
	})
}

// salvageGit returns the changes to git that can be carried. If the commits that are checked out can't, their files
// still arrive, as changes that are not committed.
func (d *Departure) salvageGit(ctx context.Context, state []overlay.Entry, git carry.Carried) (carry.Carried, error) {
	why, err := d.obstacle(ctx, state, git)
	if err != nil || why == "" {
		return git, err
	}
	// HEAD, the index and the branches that HEAD was and is on only make sense together.
	checkedOut := carry.Carried{Head: git.Head}
	var others []carry.Move
	for _, ref := range git.Refs {
		if ref.Name == d.repo.HEAD().Branch || ref.Name == git.Branch() {
			checkedOut.Refs = append(checkedOut.Refs, ref)
			continue
		}
		why, err := d.obstacle(ctx, state, carry.Carried{Refs: []carry.Move{ref}})
		switch {
		case err != nil:
			return git, err
		case why == "":
			others = append(others, ref)
		default:
			d.lose("what was committed on "+text.Path(ref.Name), why)
		}
	}
	var unstaged []string
	for _, staged := range git.Staged {
		if d.stagesCredential(staged) {
			unstaged = append(unstaged, staged.Name)
		} else {
			checkedOut.Staged = append(checkedOut.Staged, staged)
		}
	}
	why, err = d.obstacle(ctx, state, checkedOut)
	if why != "" {
		d.lose("the commits and what is staged, but not the checked-out files", why)
		return carry.Carried{Refs: others}, err
	}
	for _, name := range unstaged {
		d.lose("what is staged of "+text.Path(name), "a credential in it")
	}
	checkedOut.Refs = append(checkedOut.Refs, others...)
	slices.SortFunc(checkedOut.Refs, func(a, b carry.Move) int { return strings.Compare(a.Name, b.Name) })
	return checkedOut, err
}

// stagesCredential reports whether a path is staged with content in which obstacle has found a credential.
func (d *Departure) stagesCredential(staged carry.Move) bool {
	objects, _ := carry.Carried{Staged: []carry.Move{staged}}.Objects()
	return slices.ContainsFunc(objects, func(object string) bool { return d.tainted[object] })
}

// obstacle says why some changes to git can't be carried; "" if they can.
func (d *Departure) obstacle(ctx context.Context, state []overlay.Entry, git carry.Carried) (why string, _ error) {
	trial := *d
	trial.Secrets = nil
	packer, err := trial.searchedPack(ctx, state, git)
	if err != nil {
		return "", err
	}
	if packer != nil {
		packer.Close()
	}
	if len(trial.Secrets) > 0 {
		return "a credential in " + trial.placeOfSecret(), nil
	}
	stranded, err := git.Stranded(ctx, d.repo, state, carry.ThisClone)
	if err != nil || stranded == nil {
		return "", err
	}
	return fmt.Sprintf("a pointer to %v, which can't be carried", stranded), nil
}

func (d *Departure) placeOfSecret() string {
	if name := d.Secrets[0].Path; name != "" {
		return text.Path(name)
	}
	return "git's objects"
}
