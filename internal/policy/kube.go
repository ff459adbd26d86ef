package policy

import (
	"cmp"
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"
)

// Kube is the [kube] section, which configures runs on a Kubernetes cluster. docs/kubernetes.md explains the keys.
type Kube struct {
	Namespace     string   `toml:"namespace"`
	Registry      string   `toml:"registry"`
	RuntimeClass  string   `toml:"runtime-class"`
	NodeSelector  []string `toml:"node-selector"`  // each LABEL=VALUE
	Login         string   `toml:"login"`          // the Secret that has the registry's login
	Secrets       []string `toml:"secrets"`        // each VARIABLE=SECRET/KEY
	RegistryCIDRs []string `toml:"registry-cidrs"` // where a pod with no network may push to
	PatienceText  scalar   `toml:"patience"`

	// Patience is PatienceText, parsed.
	Patience time.Duration `toml:"-"`
}

func (r *reader) convertKube(k Kube) Kube {
	k.Patience = parsed(r, "patience", k.PatienceText, ParseDuration)
	for _, label := range k.NodeSelector {
		if strings.IndexByte(label, '=') <= 0 {
			r.check("node-selector", label, errors.New("write each as LABEL=VALUE"))
		}
	}
	for _, secret := range k.Secrets {
		variable, source, _ := strings.Cut(secret, "=")
		if name, key, _ := strings.Cut(source, "/"); variable == "" || name == "" || key == "" {
			r.check("secrets", secret, errors.New("write each as VARIABLE=SECRET/KEY"))
		}
	}
	for _, network := range k.RegistryCIDRs {
		if _, err := netip.ParsePrefix(network); err != nil {
			r.check("registry-cidrs", network, errors.New("write each as 10.0.0.0/24"))
		}
	}
	return k
}

// Kube combines the [kube] sections of both files. skipped reports that the project's section was left out, because the
// user has not trusted the file.
func (c Config) Kube() (_ Kube, skipped bool) {
	user, project := c.User.Kube, c.Project.Kube
	if !c.Trusted {
		skipped = !reflect.ValueOf(project).IsZero()
		project = Kube{}
	}
	return Kube{
		Namespace:     cmp.Or(project.Namespace, user.Namespace),
		Registry:      cmp.Or(project.Registry, user.Registry),
		RuntimeClass:  cmp.Or(project.RuntimeClass, user.RuntimeClass),
		NodeSelector:  slices.Concat(user.NodeSelector, project.NodeSelector),
		Login:         cmp.Or(project.Login, user.Login),
		Secrets:       slices.Concat(user.Secrets, project.Secrets),
		RegistryCIDRs: slices.Concat(user.RegistryCIDRs, project.RegistryCIDRs),
		Patience:      cmp.Or(project.Patience, user.Patience, 5*time.Minute),
	}, skipped
}
