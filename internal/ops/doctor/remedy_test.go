package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheRemedyFitsTheMachine(t *testing.T) {
	const ubuntu = "proc/sys/kernel/apparmor_restrict_unprivileged_userns=1"
	for files, want := range map[string]string{
		ubuntu: "AppArmor profile",
		ubuntu + " var/run/secrets/kubernetes.io=": "pod",
		ubuntu + " .dockerenv=":                    "container",
		"proc/sys/user/max_user_namespaces=0":      "max_user_namespaces",
		"":                                         "chroot",
	} {
		root := t.TempDir()
		for file := range strings.FieldsSeq(files) {
			name, content, _ := strings.Cut(file, "=")
			_ = os.MkdirAll(filepath.Dir(root+"/"+name), 0o755)
			if err := os.WriteFile(root+"/"+name, []byte(content), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got := allowNamespaces(root); !strings.Contains(got, want) {
			t.Errorf("%s: got %q", files, got)
		}
	}
}
