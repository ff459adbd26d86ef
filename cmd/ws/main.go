//go:build linux

package main

import (
	"github.com/ws/ws/internal/front/cli"
	_ "github.com/ws/ws/workspace/early" // boots a run's sandbox while the other packages are initialised
)

func main() { cli.Main() }
