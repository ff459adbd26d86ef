package workspace_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
)

// demo opens a workspace over a new project with one file.
func demo() (w *workspace.Workspace, file string, cleanUp func()) {
	home, err := os.MkdirTemp("", "ws-example-")
	check(err)
	check(os.Mkdir(home+"/project", 0o755))
	check(os.WriteFile(home+"/project/greeting", []byte("hello\n"), 0o644))
	project, err := workspace.Open(
		workspace.Options{Dir: home + "/project", Project: ".", Env: []string{"HOME=" + home, "PATH=/usr/bin:/bin"}},
	)
	check(err)
	w, err = project.Workspace("example")
	check(err)
	return w, home + "/project/greeting", func() {
		_, _ = w.Discard(context.Background(), workspace.DiscardOptions{Purge: true})
		os.RemoveAll(home)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// The program's main must have called workspace.Init.
func Example() {
	ctx := context.Background()
	w, file, cleanUp := demo()
	defer cleanUp()

	_, err := w.Run(ctx, workspace.Command{Argv: []string{"sed", "-i", "s/hello/goodbye/", "greeting"}})
	check(err)
	status, err := w.Review(ctx, workspace.ReviewOptions{})
	check(err)
	check(status.WriteDiff(ctx, os.Stdout, review.Style{Context: 3}))
	_, err = w.Apply(ctx, workspace.ApplyOptions{Expect: status.Digest()})
	check(err)

	content, err := os.ReadFile(file)
	check(err)
	fmt.Printf("now: %s", content)
	// Output:
	// diff --git a/greeting b/greeting
	// --- a/greeting
	// +++ b/greeting
	// @@ -1 +1 @@
	// -hello
	// +goodbye
	// now: goodbye
}

func ExampleWorkspace_Apply_conflict() {
	ctx := context.Background()
	w, file, cleanUp := demo()
	defer cleanUp()

	_, err := w.Run(ctx, workspace.Command{Argv: []string{"sh", "-c", "echo theirs > greeting"}})
	check(err)
	check(os.WriteFile(file, []byte("mine\n"), 0o644))

	outcome, err := w.Apply(ctx, workspace.ApplyOptions{})
	if errors.Is(err, workspace.ErrConflict) {
		for _, c := range outcome.Conflicts() {
			fmt.Println(outcome.Name(c.Path)+":", c.Conflict)
		}
	}
	// Output: greeting: you and the task changed the same lines
}
