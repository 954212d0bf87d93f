# Publishes a release when a tag such as v1.2.3 is pushed. docs/releasing.md has the steps before that.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

jobs:
  # This job runs the build scripts of dependencies, so its token can write nothing.
  build:
    runs-on: ubuntu-24.04
    # The binaries hold Debian 12's C library, and the archives its licence.
    container: rust:1.95-bookworm
    timeout-minutes: 90
    permissions:
      contents: read
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # xtask installs Helm through it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Check that the tag is the version
        run: |
          version=$(cargo pkgid kleak-agent | sed 's/.*[#@]//')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "the tag is $GITHUB_REF_NAME, and Cargo.toml has the version $version" >&2
            exit 1
          fi
      - run: >-
          cargo xtask dist --repository "ghcr.io/${GITHUB_REPOSITORY,,}"
          --downloads "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: |
            target/dist
            target/release-notes.md
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - name: Push the image
        run: |
          version=${GITHUB_REF_NAME#v}
          skopeo login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          skopeo copy --all "oci-archive:dist/kleak-$version-image.tar" "docker://ghcr.io/${GITHUB_REPOSITORY,,}:$version"
      - name: Create the release
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --notes-file release-notes.md dist/*
