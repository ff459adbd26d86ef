package testenv

import "os"

// GitFormats returns the settings of this process's environment that choose the formats
// of new repositories. A test passes them on, so that it can be run with each.
func GitFormats() (env []string) {
	for _, name := range []string{"GIT_DEFAULT_REF_FORMAT", "GIT_DEFAULT_HASH"} {
		if value := os.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}
