# scripts/release runs nfpm in a directory that holds a tarball's files.
name: ws
arch: ${GOARCH}
version: ${VERSION}
section: devel
maintainer: The ws authors
license: MIT
description: Run any command in a copy-on-write sandbox, review the diff, then apply it atomically
recommends: [git]
suggests: [fuse3]
scripts:
  postinstall: postinstall
  postremove: postremove
contents:
  - {src: ws, dst: /usr/bin/ws}
  - {src: ws.1.gz, dst: /usr/share/man/man1/ws.1.gz}
  - {src: completion/bash, dst: /usr/share/bash-completion/completions/ws}
  - {src: completion/zsh, dst: /usr/share/zsh/vendor-completions/_ws, packager: deb}
  - {src: completion/zsh, dst: /usr/share/zsh/site-functions/_ws, packager: rpm}
  - {src: completion/fish, dst: /usr/share/fish/vendor_completions.d/ws.fish}
  - {src: apparmor, dst: /usr/share/ws/apparmor}
  - {src: README.md, dst: /usr/share/doc/ws/README.md}
  - {src: LICENSE, dst: /usr/share/doc/ws/copyright}
  - {src: docs, dst: /usr/share/doc/ws/docs, type: tree}
