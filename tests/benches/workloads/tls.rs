//! HTTPS in front of the mock server.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};

use crate::rig::Rig;

/// The system's own roots are read too, as that is most of what a real first request costs.
pub fn variables(rig: &Rig) -> [(&'static str, PathBuf); 3] {
    [
        ("SSL_CERT_FILE", rig.path("roots.pem")),
        ("SSL_CERT_DIR", "/etc/ssl/certs".into()),
        ("CURL_CA_BUNDLE", rig.path("roots.pem")),
    ]
}

/// Serves until this program ends, and gives the base URL.
pub fn front(rig: &Rig) -> String {
    rig.sh("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
            cat /etc/ssl/certs/ca-certificates.crt cert.pem >roots.pem");
    let certificate = CertificateDer::from_pem_file(rig.path("cert.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(rig.path("key.pem")).unwrap();
    #[expect(deprecated, reason = "it is the provider that posse uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));

    let behind = rig.server.base_url().split('/').nth(2).unwrap().to_owned();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("https://{}/v1", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        runtime.block_on(async {
            while let Ok((client, _)) = listener.accept().await {
                let mut client = acceptor.accept(client).await.unwrap();
                let mut server = TcpStream::connect(&behind).await.unwrap();
                let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
            }
        })
    });
    url
}
