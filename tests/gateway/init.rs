//! `paystile init` and `paystile completions`.

use std::fs;

use tempfile::TempDir;

use crate::support::*;

const LAMPS: &str = r#"openapi: 3.1.0
servers:
  - url: "http://127.0.0.1:{port}/api/{version}/"
    variables: { port: { default: 4000 }, version: { default: v2 } }
paths:
  x-owner: lighting
  /lamps:
    x-credits: 2
    get: { operationId: list lamps, summary: 조명 목록, responses: { 200: { description: ok } } }
    post: { operationId: addLamp, x-credits: 5 }
  /lamps/{id}:
    $ref: '#/components/pathItems/a~1lamp'
    delete: { operationId: addLamp, x-credits: "0" }
  /status:
    servers: [{ url: "http://127.0.0.1:4001" }]
    get: {}
    put: { servers: [{ url: "http://127.0.0.1:4001/admin" }] }
components:
  pathItems:
    a/lamp: { parameters: [], get: { operationId: 조명 } }
"#;

pub async fn init(document: impl AsRef<[u8]>, flags: &[&str]) -> Output {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("api.yaml"), document).unwrap();
    run(paystile(directory.path()).args(["init", "--openapi", "api.yaml"]).args(flags)).await
}

/// Each route as `name method URL price`, once the config has passed `check`.
async fn routes(config: &str) -> Vec<String> {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("paystile.toml"), config).unwrap();
    run(paystile(directory.path()).arg("check")).await.success();
    let config: Value = toml::from_str(config).unwrap();
    let routes = config["routes"].as_array().unwrap().iter().map(|route| {
        let url = text(&config["upstreams"][route["upstream"].as_str().unwrap_or("api")]["url"]);
        let method = route["method"].as_str().unwrap_or("any");
        format!("{} {method} {url}{} {}", text(&route["name"]), text(&route["path"]), route["price"])
    });
    routes.collect()
}

#[tokio::test]
async fn without_a_document_every_path_has_one_price() {
    let directory = TempDir::new().unwrap();
    let init = async |flags: &[&str]| run(paystile(directory.path()).arg("init").args(flags)).await;
    assert_eq!(routes(&init(&[]).await.success()).await, ["all any http://127.0.0.1:3000/{*rest} 1"]);
    let config = init(&["--upstream", "http://127.0.0.1:9/v1/", "--price", "7"]).await.success();
    assert_eq!(routes(&config).await, ["all any http://127.0.0.1:9/v1/{*rest} 7"]);
    init(&["--upstream", "127.0.0.1:9"]).await.assert_failure(&["--upstream"]);
    init(&["--price", "9007199254740992"]).await.assert_failure(&["--price"]);
}

#[tokio::test]
async fn each_operation_is_a_route_however_the_file_was_saved() {
    let windows = format!("\u{feff}{}", LAMPS.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for document in [LAMPS.into(), windows.into_bytes(), utf16] {
        let output = init(document, &["--price", "3"]).await;
        assert_eq!(output.stderr, "");
        assert!(output.stdout.contains("# 조명 목록\n"));
        assert_eq!(
            routes(&output.success()).await,
            [
                "list-lamps GET http://127.0.0.1:4000/api/v2/lamps 2",
                "addLamp POST http://127.0.0.1:4000/api/v2/lamps 5",
                "delete-api-v2-lamps-id DELETE http://127.0.0.1:4000/api/v2/lamps/{id} 0",
                "get-api-v2-lamps-id GET http://127.0.0.1:4000/api/v2/lamps/{id} 3",
                "get-status GET http://127.0.0.1:4001/status 3",
                "put-admin-status PUT http://127.0.0.1:4001/admin/status 3",
            ]
        );
    }
}

#[tokio::test]
async fn the_base_path_is_sent_once() {
    let swagger = "\u{feff}{\r\n\t\"swagger\": \"2.0\",\r\n\t\"basePath\": \"\\/api\\/v2\",\r\n\t\"paths\": \
        {\"/lamps/{proxy+}\":{\"get\":{\"summary\":\"\\ud83d\\udca1\",\"x-credits\":4.0}}}\r\n}";
    let upstream = Upstream::start().await;
    for (given, kept) in
        [("", ""), ("/api/v2/", ""), ("/api", ""), ("/inner/api/v2", "/inner"), ("/api/v", "/api/v")]
    {
        let config = init(swagger, &["--upstream", &format!("{}{given}", upstream.url)]).await.success();
        assert!(config.contains("# 💡\n"), "{config}");
        let mut config: toml::Table = config.parse().unwrap();
        config.remove("server");
        let gateway = Gateway::builder(&upstream.url).config(&config.to_string()).start().await;
        let customer = gateway.customer(100).await;
        assert_eq!(gateway.get(&customer, "/api/v2/lamps/7/color").await.receipt(), (200, 4, 96));
        assert_eq!(upstream.last_request().target, format!("{kept}/api/v2/lamps/7/color"));
    }
}

#[tokio::test]
async fn what_cannot_be_a_route_is_named() {
    let document = "openapi: 3.0.3
paths:
  /a/{x}: { get: { operationId: kept } }
  /a/{y}: { get: { operationId: twin } }
  /b: { get: { x-credits: 0.5 }, put: { x-credits: -1 }, gett: {}, post: { $ref: post.yaml } }
  /c/{x}{y}: { get: {} }
  /d: { $ref: other.yaml }
  /e: { $ref: '#/paths/~1e' }
  /f: { $ref: '#/nothing' }
  /g: { get: { servers: [{ url: 'localhost/v1' }] } }
";
    let output = init(document, &[]).await;
    for (name, reason) in [
        ("GET /a/{y} (twin)", "`kept`"),
        ("GET /b", "0.5"),
        ("PUT /b", "-1"),
        ("GETT /b", "method"),
        ("POST /b", "$ref"),
        ("GET /c/{x}{y}", "two parameters"),
        ("/d", "other.yaml cannot be read"),
        ("/e", "circle"),
        ("/f", "nowhere"),
        ("GET /g", "host or a path"),
    ] {
        for printed in [&output.stdout, &output.stderr] {
            let reports =
                |line: &str| line.contains(&format!("no route for {name}:")) && line.contains(reason);
            assert!(printed.lines().any(reports), "{name} in {printed}");
        }
    }
    assert_eq!(routes(&output.success()).await, ["kept GET http://127.0.0.1:3000/a/{x} 1"]);
}

#[tokio::test]
async fn path_items_are_followed_into_local_files_only() {
    let (directory, server) = (TempDir::new().unwrap(), Upstream::start().await);
    let document = format!(
        "openapi: 3.0.3
paths:
  /lamps: {{ $ref: paths/all%20lamps.yaml, post: {{ x-credits: 5 }} }}
  /lamps/{{id}}: {{ $ref: './paths/more.json#/~1lamp' }}
  /circle: {{ $ref: 'paths/more.json#/back' }}
  /remote: {{ $ref: '{}/lamps.yaml' }}
  /host: {{ $ref: '{}/lamps.yaml' }}
  /folder: {{ $ref: paths }}
  /broken: {{ $ref: paths/broken.yaml }}
  /nothing: {{ $ref: 'paths/more.json#/nothing' }}
",
        server.url,
        server.url.trim_start_matches("http:"),
    );
    let more = json!({
        "/lamp": {"$ref": "#/inner"},
        "inner": {"$ref": "../../common.yaml#/lamp"},
        "back": {"$ref": "../api.yaml#/paths/~1circle"},
    });
    fs::create_dir_all(directory.path().join("spec/paths")).unwrap();
    for (name, contents) in [
        ("spec/api.yaml", &*document),
        ("spec/paths/all lamps.yaml", "get: { operationId: list, x-credits: 2 }"),
        ("spec/paths/more.json", &more.to_string()),
        ("spec/paths/broken.yaml", "get: {}\nput: ["),
        ("common.yaml", "lamp: { get: { operationId: read } }"),
    ] {
        fs::write(directory.path().join(name), contents).unwrap();
    }
    let output = run(paystile(directory.path()).args(["init", "--openapi", "spec/api.yaml"])).await;
    for (path, reason) in [
        ("/circle", "goes in a circle"),
        ("/remote", "only local files"),
        ("/host", "only local files"),
        ("/folder", "not a file"),
        ("/broken", "line"),
        ("/nothing", "nowhere"),
    ] {
        let reports = |line: &str| line.contains(&format!("no route for {path}:")) && line.contains(reason);
        assert!(output.stderr.lines().any(reports), "{path} in {}", output.stderr);
    }
    assert_eq!(
        routes(&output.success()).await,
        [
            "list GET http://127.0.0.1:3000/lamps 2",
            "post-lamps POST http://127.0.0.1:3000/lamps 5",
            "read GET http://127.0.0.1:3000/lamps/{id} 1",
        ]
    );
    assert_eq!(server.hits(), 0);
}

#[tokio::test]
async fn a_relative_server_is_a_base_path_unless_it_could_be_a_host() {
    let served_at = async |url: &str| {
        let paths = json!({"/lamps": {"get": {"operationId": "list"}}});
        init(json!({"openapi": "3.0.0", "servers": [{"url": url}], "paths": paths}).to_string(), &[]).await
    };
    for (url, base) in
        [("api/v1", "/api/v1"), ("./api/", "/api"), ("../../api", "/api"), ("v1.0", "/v1.0"), (".", "")]
    {
        let expected = format!("list GET http://127.0.0.1:3000{base}/lamps 1");
        assert_eq!(routes(&served_at(url).await.success()).await, [expected]);
    }
    for url in ["api.example.com/v1", "127.0.0.1/v1", "api:8080", "{host}/v1"] {
        served_at(url).await.assert_failure(&["host or a path"]);
    }
}

#[tokio::test]
async fn a_parameter_with_a_plus_takes_the_rest_of_the_path() {
    let document = "swagger: '2.0'
paths:
  /v1/{+name}: { get: { x-credits: 4 } }
  /v1/{+name}:cancel: { post: {} }
x-ms-paths:
  /blobs?comp=list: { get: {} }
";
    let upstream = Upstream::start().await;
    let output = init(document, &["--upstream", &upstream.url]).await;
    let warnings = Vec::from_iter(output.stderr.lines());
    assert_eq!(warnings.len(), 2, "{warnings:?}");
    assert!(warnings[0].contains("POST /v1/{+name}:cancel takes one segment"), "{warnings:?}");
    assert!(warnings[1].contains("no route for /blobs?comp=list: `x-ms-paths`"), "{warnings:?}");

    let mut config: toml::Table = output.success().parse().unwrap();
    config.remove("server");
    let gateway = Gateway::builder(&upstream.url).config(&config.to_string()).start().await;
    let customer = gateway.customer(100).await;
    assert_eq!(gateway.get(&customer, "/v1/projects/7/lamps/3").await.receipt(), (200, 4, 96));
    assert_eq!(
        gateway.request(&customer, Method::POST, "/v1/7:cancel").fetch().await.receipt(),
        (200, 1, 95)
    );
}

#[tokio::test]
async fn the_text_of_a_document_stays_text() {
    let text = "x\"\r\n[[routes]]\npath = '/free'\npublic = true\n\u{1b}[2J${UNSET}";
    let document = json!({ "openapi": "3.0.0", "paths": {
        "/odata/${UNSET}/\"a\"": { "get": { "summary": text } },
        text: { "get": { "operationId": text } },
    }});
    let output = init(document.to_string(), &[]).await;
    assert!(!output.stdout.contains('\u{1b}') && !output.stderr.contains('\u{1b}'));
    assert_eq!(
        routes(&output.success()).await,
        [r#"get-odata-unset-a GET http://127.0.0.1:3000/odata/$${UNSET}/"a" 1"#]
    );
}

#[tokio::test]
async fn a_bad_document_prints_its_cause_and_no_config() {
    let levels = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    let expanding = format!("a0: &a0 x\n{}", String::from_iter(levels));
    for (document, cause) in [
        (&b"name: not an API"[..], "not an OpenAPI document"),
        (b"swagger: '1.2'", "version 1.2"),
        (b"openapi: 3.0.0\npaths: {}", "no operation"),
        (b"openapi: 3.0.0\npaths: [\n", "line"),
        (br#"{"openapi": "3.0.0", "paths": {"/a": {"get": {}}, "/a": {"put": {}}}}"#, "duplicate"),
        (b"openapi: 3.0.0\nx: M\xfcller", "line 2 is not UTF-8"),
        ("openapi: 3.0.0\npaths: {}\nx:\u{a0}a: [}".as_bytes(), "no-break"),
        (expanding.as_bytes(), "aliases expand too far"),
    ] {
        let output = init(document, &[]).await;
        output.assert_failure(&[cause]);
        assert_eq!(output.stdout, "");
    }
}

#[tokio::test]
async fn completions_know_the_flags() {
    let directory = TempDir::new().unwrap();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = run(paystile(directory.path()).args(["completions", shell])).await.success();
        assert!(script.contains("paystile") && script.contains("openapi"), "{shell}");
    }
}
