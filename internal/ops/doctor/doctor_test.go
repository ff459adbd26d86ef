package doctor

import (
	"os"
	"slices"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/state/project/projecttest"
)

func TestMain(m *testing.M) {
	fsx.ServeUnlock()
	os.Exit(m.Run())
}

func failures(found []Diagnosis) (names []string) {
	for _, d := range found {
		if !d.OK && !d.Optional && d.Remedy != "" {
			names = append(names, d.Name)
		}
	}
	return names
}

func TestAHealthyMachinePassesAndIsLeftAsItWas(t *testing.T) {
	f := projecttest.New(t)
	found := Examine(t.Context(), f.Project)
	testedLimits := slices.ContainsFunc(found, func(d Diagnosis) bool {
		return d.Name == "task and memory limits" && d.OK
	})
	if len(failures(found)) > 0 || !testedLimits {
		t.Errorf("found %+v", found)
	}
	if left := f.Sh("ls -A . ~/.local/state/ws | grep -v : | xargs"); left != "\n" {
		t.Errorf("it left %q", left)
	}
}

func TestEachFaultIsNamed(t *testing.T) {
	f := projecttest.New(t)
	f.Sh("echo 'no such = key' > .ws.toml; touch ~/.local")
	got := failures(Examine(t.Context(), f.Project))
	if !slices.Contains(got, "configuration") || !slices.Contains(got, "state") {
		t.Errorf("the failures are %q", got)
	}
}
