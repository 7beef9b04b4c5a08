"""Like the rules that run pip: Bazel's download cache knows nothing of what it fetches."""

def _own_download(context):
    for url in context.attr.urls:
        fetch = "import sys, urllib.request as u; u.urlretrieve(*sys.argv[1:])"
        answer = context.execute(["python3", "-c", fetch, url, url.split("/")[-1]])
        if answer.return_code:
            fail(answer.stderr)
    context.file("BUILD", 'exports_files(glob(["*.whl"]))')

own_download = repository_rule(_own_download, attrs = {"urls": attr.string_list()})
