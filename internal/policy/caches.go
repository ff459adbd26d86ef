package policy

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
)

// toolCaches are the directories in home where tools keep what they can fetch or build again.
const toolCaches = `.cache .npm .yarn/berry .bun/install/cache .node-gyp .pnpm-store .local/share/pnpm/store
	go/pkg .cargo/registry .cargo/git .m2/repository .gradle/caches .gradle/wrapper .gradle/native .ivy2/cache
	.nuget/packages .ccache .conda/pkgs .mamba/pkgs .micromamba/pkgs .local/share/mamba/pkgs micromamba/pkgs
	miniconda/pkgs miniconda2/pkgs miniconda3/pkgs anaconda/pkgs anaconda2/pkgs anaconda3/pkgs
	miniforge/pkgs miniforge3/pkgs mambaforge/pkgs`

// traces are the histories, locks and state that programs leave in home. They are of no use outside the workspace.
const traces = `.local/state/pnpm .config/go/telemetry .cargo/.package-cache .cargo/.package-cache-mutate
	.cargo/.global-cache .gradle/daemon .bash_history .zsh_history .zcompdump .python_history .node_repl_history
	.sqlite_history .psql_history .lesshst .viminfo .wget-hsts .local/share/fish/fish_history .local/state/nvim
	.local/state/lesshst .local/state/fnm_multishells`

// tracesInCaches are editors' and shells' state that lies inside a tool cache.
const tracesInCaches = ".cache/nvim .cache/vim .cache/emacs .cache/helix .cache/zsh .cache/fish"

// Caches returns the paths in home whose changes are never reviewed: tool caches, and programs' histories and state.
func Caches(home string) []string { return append(ToolCaches(home), under(home, traces)...) }

// ToolCaches returns those paths of Caches whose new content is worth adding to the user's real caches.
func ToolCaches(home string) []string { return under(home, toolCaches) }

// NeverCached returns the paths inside tool caches that hold state or a token, and not cached content. They are never
// added to the user's real caches.
func NeverCached(home string) []string {
	return slices.Concat(under(home, tracesInCaches), []string{home + "/.cache/huggingface/token"})
}

// LinkedCaches maps each path of Caches that the user's own symbolic links put elsewhere to its real place. It leaves
// out a place whose changes must be reviewed, such as one in the project, and a place that is more than a cache, such
// as /tmp.
func LinkedCaches(home, project string) map[string]string {
	places := map[string]string{}
	present, listErr := fsx.Disk.ReadDir(home)
	for _, cache := range Caches(home) {
		first, _, _ := strings.Cut(cache[len(home)+1:], "/")
		if _, found := slices.BinarySearch(present, first); !found && listErr == nil {
			continue
		}
		place := followLinks(home, cache)
		tooWide := fsx.Within(home, place) || place == "/tmp" || place == "/var/tmp"
		isSystem := fsx.WithinAny(place, []string{"/proc", "/sys"}) || fsx.Parent(place) == "/dev"
		inProject := project != home && fsx.Within(place, project)
		if place != cache && !tooWide && !isSystem && !inProject {
			places[cache] = place
		}
	}
	return places
}

// followLinks resolves the symbolic links in as much of a path in home as exists. It stops at the first missing part,
// because every run calls it for every cache, and most caches are absent.
func followLinks(home, path string) string {
	reached := home
	rest := path[len(home)+1:]
	for rest != "" {
		name, further, _ := strings.Cut(rest, "/")
		next := filepath.Join(reached, name)
		info, err := os.Lstat(next)
		if err == nil && info.Mode()&os.ModeSymlink != 0 {
			next, err = filepath.EvalSymlinks(next)
		}
		if err != nil {
			break
		}
		reached = next
		rest = further
	}
	return filepath.Join(reached, rest)
}
