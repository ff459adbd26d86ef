package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func allFlag() cli.Flag { return switchFlag("all", "every project, not only this one", "a") }

// fromProjects returns what list finds in the project p, or with --all in every project.
func fromProjects[T any](
	c *call, p *workspace.Project, list func(*workspace.Project, context.Context) ([]T, error),
) ([]T, error) {
	if !c.flags.Bool("all") {
		return list(p, context.Background())
	}
	projects, err := p.All()
	all := []T{}
	for _, project := range projects {
		found, err := list(project, context.Background())
		all = append(all, found...)
		if err != nil {
			c.say("%s: %v", text.Path(project.Root()), err)
		}
	}
	return all, err
}

func listCommand() command {
	return command{
		name:    "list",
		summary: "compare the workspaces",
		flags:   []cli.Flag{allFlag()},
		action:  inProject(listAction),
	}
}

func listAction(c *call, p *workspace.Project) error {
	if w := p.Mounting(); w != nil {
		p = w.Project()
	}
	list, err := fromProjects(c, p, (*workspace.Project).List)
	if err != nil {
		return err
	}
	copies, copiesErr := fromProjects(c, p, measured((*workspace.Project).Copies))
	snapshots, snapshotsErr := fromProjects(c, p, measured((*workspace.Project).Snapshots))
	images := []workspace.Image{}
	if c.flags.Bool("all") {
		images = p.Images()
	}
	human := func() {
		c.printWorkspaces(list)
		for _, kept := range copies {
			fmt.Printf("copies of %s: %d kept by the copy backend, in %s; ws gc frees that\n",
				text.Path(kept.Project), kept.Count, text.Size(kept.Bytes))
		}
		for _, kept := range snapshots {
			fmt.Printf("snapshots of %s: %s; ws gc frees those that no workspace stands on\n",
				text.Path(kept.Project), text.Size(kept.Bytes))
		}
		for _, image := range images {
			fmt.Printf("image %s: %.19s, %s\n", text.Path(image.Reference), image.Digest, text.Size(image.Bytes))
		}
	}
	all := object{"workspaces": list, "copies": copies, "snapshots": snapshots, "images": images}
	return c.reportUnless(cmp.Or(copiesErr, snapshotsErr), human, all)
}

// measured adapts a measurement for fromProjects. The list has one element, or none if nothing is kept.
func measured(
	measure func(*workspace.Project) workspace.Copies,
) func(*workspace.Project, context.Context) ([]workspace.Copies, error) {
	return func(p *workspace.Project, _ context.Context) ([]workspace.Copies, error) {
		if kept := measure(p); kept.Count > 0 {
			return []workspace.Copies{kept}, nil
		}
		return []workspace.Copies{}, nil
	}
}

func (c *call) printWorkspaces(list []workspace.Info) {
	if len(list) == 0 {
		c.say("no workspaces; ws try CMD makes one")
		return
	}
	rows := [][]string{
		{
			"WORKSPACE", "BRANCH", "STEPS", "EXIT", "CHANGES", "LINES", "FINDINGS",
			"CONFLICTS", "SIZE", "UPDATED", "SAME AS", "PROJECT",
		},
	}
	for _, w := range list {
		exit := strconv.Itoa(w.ExitCode)
		if w.Running {
			exit = "running"
		}
		rows = append(rows, []string{
			w.Name,
			branchColumn(w),
			strconv.Itoa(w.Steps),
			exit,
			strconv.Itoa(w.Changes),
			fmt.Sprintf("+%d -%d", w.Added, w.Removed),
			strconv.Itoa(w.Findings),
			strconv.Itoa(w.Conflicts),
			text.Size(w.Bytes),
			ago(w.Updated),
			w.SameAs,
			text.Path(w.Project),
		})
		if w.Problem != "" {
			c.say("workspace %q can't be read: %s", w.Name, w.Problem)
		}
	}
	if !c.flags.Bool("all") {
		dropColumn(rows, "PROJECT")
	}
	if !slices.ContainsFunc(list, func(w workspace.Info) bool { return w.SameAs != "" }) {
		dropColumn(rows, "SAME AS")
	}
	if !slices.ContainsFunc(list, func(w workspace.Info) bool { return w.Branch != "" }) {
		dropColumn(rows, "BRANCH")
	}
	table(os.Stdout, rows)
}

func dropColumn(rows [][]string, heading string) {
	at := slices.Index(rows[0], heading)
	for i := range rows {
		rows[i] = slices.Delete(rows[i], at, at+1)
	}
}

func branchColumn(w workspace.Info) string {
	switch {
	case w.Branch == "":
		return ""
	case w.Merged:
		return text.Path(w.Branch) + " (commits merged)"
	}
	return fmt.Sprintf("%s (%d ahead, %d behind)", text.Path(w.Branch), w.Ahead, w.Behind)
}
