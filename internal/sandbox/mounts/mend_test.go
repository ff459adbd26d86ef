package mounts

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/ws/ws/internal/testing/testenv"
)

// Each case is an upper directory as a killed init would leave it, while d was being copied up.
func TestACopyUpIsFinishedOrDropped(t *testing.T) {
	for _, c := range []struct{ state, upper, want string }{
		{originalIsWhole, "mkdir -p d spare/sub; touch d/a; ln d/a spare/a", "./d ./d/a"},
		{
			spareIsWhole, "mkdir -p d/sub spare/sub; touch spare/a spare/sub/b d/sub/new; ln spare/a d/a",
			"./d ./d/a ./d/sub ./d/sub/b ./d/sub/new",
		},
		{spareIsWhole, "mkdir spare; touch spare/a; chmod 555 spare .", "./d ./d/a"},
		{spareIsWhole, "mkdir d; touch d/a", "./d ./d/a"},
	} {
		run, upper := testenv.Dir(t, ""), testenv.Dir(t, "")
		shell := func(script string) string {
			cmd := exec.Command("sh", "-ec", script)
			cmd.Dir = upper
			out, err := cmd.CombinedOutput()
			if err != nil {
				t.Fatalf("%s: %v: %s", script, err, out)
			}
			return strings.TrimSpace(string(out))
		}
		shell(c.upper)
		if err := os.WriteFile(run+"/"+c.state, []byte(upper+"/d\x00spare"), 0o600); err != nil {
			t.Fatal(err)
		}
		for range 2 {
			err := Mend(run + "/control")
			if got := shell("find . -mindepth 1 | LC_ALL=C sort | xargs"); err != nil || got != c.want {
				t.Errorf("%s: got %s, %v", c.upper, got, err)
			}
		}
	}
}
