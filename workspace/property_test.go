package workspace_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ws/ws/internal/testing/testenv"
	"github.com/ws/ws/workspace"
	"pgregory.net/rapid"
)

// The names are few, so that operations keep running into each other.
func path(t *rapid.T) string {
	return "./" + strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 3).Draw(t, "path"), "/")
}

// operations draws a script. An operation may fail, as long as it does so everywhere.
func operations(t *rapid.T) string {
	script := ""
	for range rapid.IntRange(1, 10).Draw(t, "operations") {
		template := rapid.SampledFrom([]string{
			"mkdir -p %[1]s",
			"mkdir -p %[1]s; echo %[3]d > %[1]s/b",
			"echo %[3]d > %[1]s",
			"echo %[3]d >> %[1]s",
			"true > %[1]s",
			"touch -c %[1]s",
			"rm -f %[1]s",
			"rm -rf %[1]s",
			"rm -rf %[1]s; mkdir %[1]s",
			"mv -T %[1]s %[2]s",
			"case %[2]s in %[1]s*) ;; *) test -e %[2]s || cp -rT %[1]s %[2]s;; esac",
			"ln -sT nowhere/%[3]d %[1]s",
			"chmod 7%[3]d5 %[1]s",
			"test -f %[1]s && chmod 4%[3]d4 %[1]s && chmod u+w %[1]s",
			`printf '\0%[3]d' > %[1]s`,
		}).Draw(t, "operation")
		script += fmt.Sprintf(template+" #%.0[2]s%[3]d\n", path(t), path(t), rapid.IntRange(0, 7).Draw(t, "number"))
	}
	return "exec 2>/dev/null\n" + script + "true"
}

func seeded(t *testing.T, checks string) {
	t.Helper()
	settings := map[string]string{
		"rapid.seed":       "1",
		"rapid.checks":     checks,
		"rapid.nofailfile": "true",
		"rapid.shrinktime": "5s",
	}
	for name, value := range settings {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			if err := f.Value.Set(value); err != nil {
				t.Fatal(err)
			}
		}
	}
}

// Random operations give the same tree directly and through steps of try and
// apply, on any mix of backends; and undo goes back through every apply.
func TestTryAndApplyEqualRunningDirectly(t *testing.T) {
	seeded(t, "40")
	parent := testenv.Dir(t, "")
	rapid.Check(t, func(t *rapid.T) {
		fresh := func() *fixture {
			home, err := os.MkdirTemp(parent, "")
			if err != nil {
				t.Fatal(err)
			}
			return fixtureIn(t, home)
		}
		direct, tried, setup := fresh(), fresh(), operations(t)
		direct.sh(setup)
		tried.sh(setup)
		states := []string{tried.tree()}
		const listing = `find . -printf '%p %y %m %l\n' | sort; find . -type f | sort | xargs -r cksum`
		for step, steps := 1, rapid.IntRange(1, 14).Draw(t, "steps"); step <= steps; step++ {
			script := operations(t) + "\n" + listing
			backend := rapid.SampledFrom([]string{"overlay", "overlay", "copy"}).Draw(t, "backend")
			box := workspace.Sandbox{Backend: backend}
			if want, got := direct.sh(script), tried.try(script, box); got != want {
				t.Fatalf("step %d saw:\n%s\nwant:\n%s", step, got, want)
			}
			tried.wantTree(states[len(states)-1], "after try")
			if step == steps || rapid.IntRange(0, 7).Draw(t, "apply") == 7 {
				tried.apply()
				tried.wantTree(direct.tree(), "after apply")
				if now := tried.tree(); now != states[len(states)-1] {
					states = append(states, now)
				}
			}
		}
		for i := len(states) - 2; i >= 0; i-- {
			tried.undo()
			tried.wantTree(states[i], "after undo")
		}
		tried.apply()
		tried.wantTree(direct.tree(), "after applying all that was undone")
	})
}
